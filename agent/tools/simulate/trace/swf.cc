// The Standard Workload Format: 18 numbers a line, with -1 for what is not known.

#include <algorithm>
#include <vector>

#include "agent/base/text.h"
#include "agent/tools/simulate/trace/cells.h"
#include "agent/tools/simulate/trace/formats.h"

namespace bindd {
namespace {

enum Column : size_t {
  kSubmitTime = 1,
  kRunTime = 3,
  kAllocatedProcessors = 4,
  kRequestedProcessors = 7,
  kStatus = 10,
  kAllColumns = 18,
};

// Blanks divide the columns, or what a spreadsheet puts in their place. Beside any other separator
// a comma is a decimal one, and stays inside its column.
std::vector<std::string> split_columns(std::string_view line) {
  const size_t first_gap = line.find_first_not_of("\"0123456789");
  const char separator = first_gap == std::string_view::npos ? ' ' : line[first_gap];
  // Between these separators, an empty cell is a column too.
  const bool only_tabs = separator == '\t' && line.find(' ') == std::string_view::npos;
  if (separator == ',' || separator == ';' || only_tabs) return split_cells(line, separator);
  const auto is_gap = [](char letter) { return letter == ' ' || letter == '\t' || letter == '"'; };
  std::vector<std::string> columns;
  columns.reserve(kAllColumns);
  for (const char* end = line.begin(); end != line.end();) {
    const char* first = std::find_if_not(end, line.end(), is_gap);
    end = std::find_if(first, line.end(), is_gap);
    if (first != end) columns.emplace_back(first, end);
  }
  return columns;
}

class Swf final : public TraceFormat {
 public:
  std::string_view name() const override { return "swf"; }

  void read(std::string_view line, int64_t number, TraceBuilder& trace) override {
    Row row;
    if (const auto unusable = split_row(line, row)) {
      trace.skip(*unusable, number);
    } else {
      trace.add(std::move(row), number);
    }
  }

 private:
  std::optional<Unusable> split_row(std::string_view line, Row& row) {
    columns_ = split_columns(line);
    if (columns_.empty() || !parse_number(trim(columns_[0]))) {
      return Unusable{"not a row of numbers", quote(line)};
    }
    // Some tools leave off the last columns, but a row shorter than those before it is damaged.
    if (columns_.size() < expected_) return Unusable{"too few columns", quote(line)};
    expected_ = std::min<size_t>(columns_.size(), kAllColumns);
    const std::string status = columns_.size() > kStatus ? columns_[kStatus] : "";
    if (status == "2" || status == "3" || status == "4") {
      return Unusable{"a part of a checkpointed job, which has a row of its own"};
    }
    row.set(TraceField::kSubmit, columns_[kSubmitTime]);
    row.set(TraceField::kRuntime, columns_[kRunTime]);
    row.set(TraceField::kCpus, columns_[kAllocatedProcessors]);
    if (columns_.size() > kRequestedProcessors) {
      row.set(TraceField::kRequestedCpus, columns_[kRequestedProcessors]);
    }
    return std::nullopt;
  }

  std::vector<std::string> columns_;
  size_t expected_ = kAllocatedProcessors + 1;
};

}  // namespace

std::unique_ptr<TraceFormat> recognise_swf(std::string_view line) {
  const std::vector<std::string> columns = split_columns(line);
  if (columns.size() <= kAllocatedProcessors) return nullptr;
  const bool numbers = parse_number(trim(columns[0])) &&
                       std::all_of(columns.begin(), columns.begin() + kAllocatedProcessors + 1,
                                   [](std::string_view text) {
                                     return trim(text).empty() || parse_number(trim(text));
                                   });
  return numbers ? std::make_unique<Swf>() : nullptr;
}

}  // namespace bindd
