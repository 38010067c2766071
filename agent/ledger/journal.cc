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

void write_checksum(std::string_view text, char* digits) {
  boost::crc_32_type crc;
  crc.process_bytes(text.data(), text.size());
  uint32_t rest = crc.checksum();
  for (size_t i = kChecksumDigits; i-- > 0; rest /= 16) digits[i] = "0123456789abcdef"[rest % 16];
}

// `write_rows(encoder)` fills the line's object.
void add_line(std::string& text, const auto& write_rows) {
  const size_t start = text.size();
  text.append(kChecksumDigits + 1, ' ');
  Encoder out(text, Encoder::BrokenText::kKept);
  out.write_object([&] { write_rows(out); });
  write_checksum(std::string_view(text).substr(start + kChecksumDigits + 1), &text[start]);
  text += '\n';
}

Result<json::object> read_line(std::string_view line) {
  std::string start(kChecksumDigits + 1, ' ');
  const std::string_view record = line.substr(std::min(start.size(), line.size()));
  write_checksum(record, start.data());
  if (!line.starts_with(start)) return invalid("its checksum is wrong");
  return parse_json_object(record, JsonDialect::kStored);
}

Result<Transaction> read_change(const json::object& record, Moment now) {
  Transaction change;
  ObjectReader in(record, "");
  if (const json::array* holdings = in.array("put")) {
    for (const json::value& holding : *holdings) BINDD_TRY(read_holding(holding, now, change));
  }
  if (const json::array* receipts = in.array("receipts")) {
    for (const json::value& receipt : *receipts) BINDD_TRY(read_receipt(receipt, change));
  }
  if (const json::array* turnovers = in.array("turnovers")) {
    for (const json::value& turnover : *turnovers) BINDD_TRY(read_turnover(turnover, change));
  }
  Decoder{in}(if_any("drop"), change.drop);
  change.cancel = change.drop;
  BINDD_TRY(in.first_failure());
  return change;
}

}  // namespace

std::string journal_line(JournalKind kind, const Transaction& change) {
  std::string line;
  add_line(line, [&](Encoder& out) {
    if (kind == JournalKind::kReservations) {
      out(if_any("put"), change.reserve);
      out(if_any("drop"), change.cancel);
    } else {
      out(if_any("put"), change.put);
      out(if_any("drop"), change.drop);
      out(if_any("receipts"), change.receipts);
      out(if_any("turnovers"), change.turnovers);
    }
  });
  return line;
}

std::string journal_snapshot(JournalKind kind, const Ledger& ledger, std::string_view boot_id) {
  std::string text;
  const Header header{kStoredVersion, std::string(boot_id),
                      static_cast<int64_t>(ledger.next_grant())};
  add_line(text, [&](Encoder& out) { Header::fields(header, out); });
  const auto add_holdings = [&](const auto& holdings) {
    for (const auto& entry : holdings)
      add_line(text, [&](Encoder& out) { out(always("put"), std::tie(entry.second)); });
  };
  if (kind == JournalKind::kReservations) {
    add_holdings(ledger.reservations());
    return text;
  }
  add_holdings(ledger.bindings());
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
      if (!header || header->version < 1 || header->version > kStoredVersion) {
        return {.damage = fmt::format("it has version {}, which this agent cannot read",
                                      json::serialize(record->at("version")))};
      }
      contents.boot_id = header->boot;
      contents.ledger.skip_to_grant(header->next_grant);
    } else {
      if (number == 1) note_damage("the header is missing");
      Result<Transaction> change = read_change(*record, now);
      if (change) {
        for (const Binding& binding : change->put) contents.last_lines[binding.grant] = number;
        contents.ledger.apply(*change);
      } else {
        note_damage(change.error().message);
      }
    }
  }
  if (!text.ends_with('\n')) note_damage("it is cut short");
  return contents;
}

}  // namespace bindd
