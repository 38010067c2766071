// A spreadsheet saves dates and times as numbers of days, which would pass for seconds.
#pragma once

#include <optional>
#include <vector>

#include "agent/tools/simulate/trace/row.h"
#include "agent/tools/simulate/trace/trace_builder.h"

namespace bindd {

// For the rows of one file, in their order.
class SpreadsheetCheck {
 public:
  // `is_elapsed` says that the run time has sacct's name. It may take earlier rows back.
  std::optional<Unusable> check(const Row& row, bool is_elapsed, int64_t line, TraceBuilder& trace);

 private:
  std::optional<Unusable> check_date(const Row& row);

  bool counts_seconds_ = false;
  bool counts_days_ = false;
  std::vector<int64_t> maybe_days_;
};

}  // namespace bindd
