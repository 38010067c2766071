// The Standard Workload Format: 18 numbers a line, with -1 for what is not known.

#include <algorithm>
#include <vector>

#include "agent/base/text.h"
#include "agent/tools/simulate/formats.h"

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
void split_columns(std::string_view line, std::vector<std::string_view>& columns) {
  const size_t first_gap = line.find_first_not_of("\"0123456789");
  const char separator = first_gap == std::string_view::npos ? ' ' : line[first_gap];
  const auto is_gap = [](char letter) { return letter == ' ' || letter == '\t' || letter == '"'; };
  columns.clear();
  // Between these separators, an empty cell is a column too.
  const bool only_tabs = separator == '\t' && line.find(' ') == std::string_view::npos;
  if (separator == ',' || separator == ';' || only_tabs) {
    for (std::string_view cell : split(line, separator)) {
      while (!cell.empty() && is_gap(cell.front())) cell.remove_prefix(1);
      while (!cell.empty() && is_gap(cell.back())) cell.remove_suffix(1);
      columns.push_back(cell);
    }
    return;
  }
  for (const char* end = line.begin(); end != line.end();) {
    const char* first = std::find_if_not(end, line.end(), is_gap);
    end = std::find_if(first, line.end(), is_gap);
    if (first != end) columns.emplace_back(first, end);
  }
}

class Swf final : public TraceFormat {
 public:
  std::string_view name() const override { return "swf"; }
  bool is_framing(std::string_view /*line*/) override { return false; }

  std::optional<Unusable> split_row(std::string_view line, Row& row) override {
    split_columns(line, columns_);
    if (columns_.empty() || !parse_number(columns_[0])) {
      return Unusable{"not a row of numbers", quote(line)};
    }
    // Some tools leave off the last columns, but a row shorter than those before it is damaged.
    if (columns_.size() < expected_) return Unusable{"too few columns", quote(line)};
    expected_ = std::min<size_t>(columns_.size(), kAllColumns);
    const std::string_view status = columns_.size() > kStatus ? columns_[kStatus] : "";
    if (status == "2" || status == "3" || status == "4") {
      return Unusable{"a part of a checkpointed job, which has a row of its own"};
    }
    row.set(Field::kSubmit, columns_[kSubmitTime]);
    row.set(Field::kRuntime, columns_[kRunTime]);
    row.set(Field::kCpus, columns_[kAllocatedProcessors]);
    if (columns_.size() > kRequestedProcessors) {
      row.set(Field::kRequestedCpus, columns_[kRequestedProcessors]);
    }
    return std::nullopt;
  }

 private:
  std::vector<std::string_view> columns_;
  size_t expected_ = kAllocatedProcessors + 1;
};

}  // namespace

std::unique_ptr<TraceFormat> recognise_swf(std::string_view line) {
  std::vector<std::string_view> columns;
  split_columns(line, columns);
  if (columns.size() <= kAllocatedProcessors) return nullptr;
  const bool numbers =
      parse_number(columns[0]) &&
      std::all_of(columns.begin(), columns.begin() + kAllocatedProcessors + 1,
                  [](std::string_view text) { return text.empty() || parse_number(text); });
  return numbers ? std::make_unique<Swf>() : nullptr;
}

}  // namespace bindd
