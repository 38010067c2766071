#include "agent/ledger/journal.h"

#include <algorithm>
#include <boost/crc.hpp>

#include "agent/api/decode.h"
#include "agent/ledger/record.h"

namespace bindd {
namespace {

constexpr size_t kChecksumDigits = 8;

struct Header {
  int64_t version = 0;
  std::string boot;
  int64_t next_grant = 1;

  static void fields(auto& self, auto&& field) {
    field(always("version"), self.version);
    field(if_any("boot"), self.boot);
    field(if_any("next_grant").within(1, INT64_MAX / 2 + 1), self.next_grant);
  }
};

std::string checksum(std::string_view text) {
  boost::crc_32_type crc;
  crc.process_bytes(text.data(), text.size());
  return fmt::format("{:08x}", crc.checksum());
}

std::string to_line(const json::object& record) {
  const std::string text = json::serialize(record);
  return fmt::format("{} {}\n", checksum(text), text);
}

void add_list(json::object& record, std::string_view key, const auto& elements) {
  if (elements.empty()) return;
  json::array& list = record[key].emplace_array();
  for (const auto& element : elements) {
    if constexpr (std::integral<std::remove_cvref_t<decltype(element)>>) {
      list.push_back(element);
    } else {
      list.push_back(to_record(element));
    }
  }
}

Result<json::object> read_line(std::string_view line) {
  if (line.size() <= kChecksumDigits ||
      !line.starts_with(checksum(line.substr(kChecksumDigits + 1)) + ' ')) {
    return invalid("its checksum is wrong");
  }
  return parse_json_object(line.substr(kChecksumDigits + 1), JsonDialect::kStored);
}

Result<Change> read_change(const json::object& record, Moment now) {
  Change change;
  ObjectReader in(record, "");
  if (const json::array* holdings = in.array("put")) {
    for (const json::value& holding : *holdings) BINDD_TRY(read_holding(holding, now, change));
  }
  if (const json::array* receipts = in.array("receipts")) {
    for (const json::value& receipt : *receipts) BINDD_TRY(read_receipt(receipt, change));
  }
  Decoder{in}(if_any("drop"), change.drop);
  change.cancel = change.drop;
  BINDD_TRY(in.first_failure());
  return change;
}

}  // namespace

std::string journal_line(JournalKind kind, const Change& change) {
  json::object record;
  if (kind == JournalKind::kReservations) {
    add_list(record, "put", change.reserve);
    add_list(record, "drop", change.cancel);
  } else {
    add_list(record, "put", change.put);
    add_list(record, "drop", change.drop);
    add_list(record, "receipts", change.receipts);
  }
  return to_line(record);
}

std::string journal_snapshot(JournalKind kind, const Ledger& ledger, std::string_view boot_id) {
  std::string text = to_line(
      {{"version", kJournalVersion}, {"boot", boot_id}, {"next_grant", ledger.next_grant()}});
  if (kind == JournalKind::kReservations) {
    for (const auto& [grant, held] : ledger.reservations())
      text += journal_line(kind, {.reserve = {held}});
    return text;
  }
  for (const auto& [grant, held] : ledger.bindings()) text += journal_line(kind, {.put = {held}});
  for (const auto& [user, latest] : ledger.receipts()) {
    text += journal_line(kind, {.receipts = {latest.rbegin(), latest.rend()}});
  }
  return text;
}

JournalContents read_journal(std::string_view text, Moment now) {
  JournalContents contents;
  int number = 0;
  const auto note_damage = [&](std::string_view fault) {
    if (contents.damage.empty()) contents.damage = fmt::format("line {}: {}", number, fault);
  };
  std::vector<std::string_view> lines = split(text, '\n');
  if (text.ends_with('\n')) lines.pop_back();
  for (const std::string_view line : lines) {
    ++number;
    const Result<json::object> record = read_line(line);
    if (!record) {
      note_damage(text.empty() ? "the file is empty" : record.error().message);
    } else if (record->contains("version")) {
      const Result<Header> header = decode_answer<Header>(*record);
      if (!header || header->version != kJournalVersion) {
        return {.damage = fmt::format("it has version {}, which this agent cannot read",
                                      json::serialize(record->at("version")))};
      }
      contents.boot_id = header->boot;
      contents.ledger.skip_to_grant(header->next_grant);
    } else {
      if (number == 1) note_damage("the header is missing");
      Result<Change> change = read_change(*record, now);
      if (change) {
        contents.ledger.apply(*std::move(change));
      } else {
        note_damage(change.error().message);
      }
    }
  }
  if (!text.ends_with('\n')) note_damage("it is cut short");
  return contents;
}

}  // namespace bindd
