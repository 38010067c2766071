#include "agent/tools/simulate/trace/trace.h"

#include <algorithm>
#include <array>
#include <utility>

#include "agent/base/layout.h"
#include "agent/base/text.h"
#include "agent/tools/simulate/trace/formats.h"

namespace bindd {
namespace {

constexpr std::array kRecordFormats = {std::pair("pbs", &pbs_record),
                                       std::pair("gridengine", &gridengine_record),
                                       std::pair("swf", &swf_record)};

// Reads the rest of the file if the present line is a record of one of these formats.
bool read_records(TraceReader& in) {
  for (const auto& [name, record] : kRecordFormats) {
    if (record(trim(in.line())).error().reason == kNoRecord) continue;
    in.trace().format = name;
    do {
      if (!is_comment(in.line())) in.add(record(trim(in.line())), in.number());
    } while (in.next_line());
    return true;
  }
  return false;
}

}  // namespace

void Tally::add(std::string_view reason, int64_t line, std::string_view detail) {
  auto entry = std::ranges::find(entries, reason, &Entry::reason);
  if (entry == entries.end()) {
    entry = entries.insert(entry, {std::string(reason), 0, line, std::string(detail)});
  }
  ++entry->count;
  ++total;
}

std::string describe(const Tally::Entry& entry, std::string_view noun) {
  return fmt::format("{}: {} ({}line {}{}{})", count_of(entry.count, noun), entry.reason,
                     entry.count > 1 ? "first on " : "", entry.first_line,
                     entry.first_detail.empty() ? "" : ": ", entry.first_detail);
}

Result<Trace> read_trace(int fd, const Progress& progress) {
  BINDD_ASSIGN(LineReader::Source bytes, unpack(fd));
  TraceReader in(std::move(bytes), progress);
  while (in.next_line()) {
    if (is_comment(in.line()) || read_json(in) || read_records(in) || read_table(in)) continue;
    in.add(garbled("text before the data", quote(in.line())), in.number());
  }
  return std::move(in).finish();
}

}  // namespace bindd
