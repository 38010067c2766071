// The Standard Workload Format: 18 numbers a line, with -1 for what is not known.

#include <algorithm>

#include "agent/base/text.h"
#include "agent/tools/simulate/trace/formats.h"

namespace bindd {

OrUnusable<Row> swf_record(std::string_view line) {
  enum Column : size_t { kSubmitTime = 1, kRunTime = 3, kAllocated, kRequested = 7, kStatus = 10 };
  // Blanks divide the columns, or what a spreadsheet puts in their place.
  const char gap = line[std::min(line.find_first_not_of("\"0123456789"), line.size() - 1)];
  const bool is_table = gap == ',' || gap == ';' || (gap == '\t' && line.find(' ') == line.npos);
  const std::vector<std::string> columns = split_cells(line, is_table ? gap : ' ');
  const auto is_number = [](const std::string& text) { return text.empty() || parse_number(text); };
  if (columns.size() <= kStatus || !std::all_of(&columns[0], &columns[kAllocated], is_number)) {
    return garbled(kNoRecord, quote(line));
  }
  if (const auto status = parse_number(columns[kStatus]); status >= 2 && status <= 4) {
    return Unusable{"a part of a checkpointed job, which has a row of its own"};
  }
  const bool has_allocated = parse_number(columns[kAllocated]).value_or(1) > 0;
  return Row{{{TraceField::kSubmit, columns[kSubmitTime]},
              {TraceField::kRuntime, columns[kRunTime]},
              {TraceField::kCpus,
               columns[has_allocated && !columns[kAllocated].empty() ? kAllocated : kRequested]}}};
}

}  // namespace bindd
