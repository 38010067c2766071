#include "agent/tools/simulate/trace/spreadsheet.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "agent/base/text.h"

namespace bindd {
namespace {

constexpr double kSecondsPerDay = 86400;
constexpr double kMostDaysToRun = 366;

// A spreadsheet counts days from 1900, and gives the time of day as a fraction.
bool is_day_serial(std::string_view text) {
  const std::optional<double> days = parse_number(text);
  return days && *days > 30'000 && *days < 80'000;
}

// With a decimal point or comma.
std::optional<double> as_days(std::string_view text) {
  std::string number(text);
  std::ranges::replace(number, ',', '.');
  const std::optional<double> days = parse_number(number);
  return days && *days > 0 && *days < kMostDaysToRun ? days : std::nullopt;
}

bool is_nearly_whole(double number) { return std::abs(number - std::round(number)) < 1e-4; }

}  // namespace

// Seconds from the start of a history pass through the range of dates, but do not begin in it.
std::optional<Unusable> SpreadsheetCheck::check_date(const Row& row) {
  const std::string_view time =
      row.known(row.has(TraceField::kSubmit) ? TraceField::kSubmit : TraceField::kStart);
  counts_seconds_ |= parse_number(time) && !is_day_serial(time);
  if (!is_day_serial(time) || counts_seconds_) return std::nullopt;
  return Unusable{"a spreadsheet's number for a date; save dates as ISO 8601", quote(time)};
}

// A spreadsheet turns 01:00:00 into 0.041666667 days. Where it has, a 2 may be two days as well.
std::optional<Unusable> SpreadsheetCheck::check(const Row& row, bool is_elapsed, int64_t line,
                                                TraceBuilder& trace) {
  constexpr std::string_view kReason =
      "an ambiguous run time: seconds, or a spreadsheet's days; save it as HH:MM:SS, or use "
      "ElapsedRaw";
  if (std::optional<Unusable> unusable = check_date(row)) return unusable;
  const std::string_view text = row.known(TraceField::kRuntime);
  const std::optional<double> days = as_days(text);
  if (!days) return std::nullopt;
  // Under another name seconds may have a fraction, but hardly one that is seconds of a day.
  const bool is_fraction = is_elapsed ? *days != std::floor(*days)
                                      : *days < 1 && !is_nearly_whole(*days * 1e5) &&
                                            is_nearly_whole(*days * kSecondsPerDay);
  if (is_fraction && !std::exchange(counts_days_, true)) trace.retract({kReason}, maybe_days_);
  if (counts_days_) return Unusable{kReason, quote(text)};
  maybe_days_.push_back(line);
  return std::nullopt;
}

}  // namespace bindd
