#include "agent/ledger/journal.h"

#include <algorithm>
#include <boost/crc.hpp>

#include "agent/base/text.h"
#include "agent/ledger/binding_json.h"

namespace bindd {
namespace {

constexpr size_t kChecksumDigits = 8;

std::string checksum(std::string_view text) {
  boost::crc_32_type crc;
  crc.process_bytes(text.data(), text.size());
  return fmt::format("{:08x}", crc.checksum());
}

std::string to_line(std::string_view record) {
  return fmt::format("{} {}\n", checksum(record), record);
}

Result<json::object> read_line(std::string_view line) {
  if (line.size() <= kChecksumDigits ||
      !line.starts_with(checksum(line.substr(kChecksumDigits + 1)) + ' ')) {
    return invalid("its checksum is wrong");
  }
  return parse_json_object(line.substr(kChecksumDigits + 1), JsonDialect::kStored);
}

Result<> apply_change(const json::object& record, JournalContents& contents) {
  std::vector<Binding> puts;
  for (const json::value& put : array_at(record, "put")) {
    if (!put.is_object()) return invalid("a stored binding is not an object");
    BINDD_ASSIGN(puts.emplace_back(), from_record(put.get_object()));
  }
  for (Binding& binding : puts) {
    contents.next_grant = std::max(contents.next_grant, binding.grant + 1);
    contents.bindings[binding.grant] = std::move(binding);
  }
  for (const json::value& grant : array_at(record, "drop")) {
    if (grant.is_int64()) contents.bindings.erase(grant.get_int64());
  }
  return Done{};
}

}  // namespace

std::string journal_header(std::string_view boot_id, GrantNumber next_grant) {
  return to_line(json::serialize(
      json::object{{"version", kJournalVersion}, {"boot", boot_id}, {"next_grant", next_grant}}));
}

std::string journal_put(std::span<const Binding* const> bindings) {
  std::string record = R"({"put":[)";
  for (const Binding* binding : bindings) {
    if (binding != bindings.front()) record += ',';
    record += json::serialize(to_record(*binding));
  }
  return to_line(record + "]}");
}

std::string journal_drop(GrantNumber grant) {
  return to_line(fmt::format(R"({{"drop":[{}]}})", grant));
}

JournalContents read_journal(std::string_view text) {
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
      if (const int64_t version = integer_at(*record, "version"); version != kJournalVersion) {
        return {.damage = fmt::format("it has version {}, which this agent cannot read", version)};
      }
      contents.boot_id = text_at(*record, "boot");
      const int64_t next = std::clamp<int64_t>(integer_at(*record, "next_grant"), 1, INT64_MAX / 2);
      contents.next_grant = std::max<GrantNumber>(contents.next_grant, next);
    } else {
      if (number == 1) note_damage("the header is missing");
      if (const Result<> applied = apply_change(*record, contents); !applied) {
        note_damage(applied.error().message);
      }
    }
  }
  if (!text.ends_with('\n')) note_damage("it is cut short");
  return contents;
}

}  // namespace bindd
