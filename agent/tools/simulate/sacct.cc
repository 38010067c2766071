// What `sacct` prints, or a spreadsheet makes of it: a header, then a row for each job and step.

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "agent/base/text.h"
#include "agent/tools/simulate/formats.h"
#include "agent/tools/simulate/table_header.h"

namespace bindd {
namespace {

constexpr size_t kMostLinesInRow = 256;
constexpr double kSecondsPerDay = 86400;
constexpr double kMostDaysToRun = 366;

// A spreadsheet counts days from 1900, and gives the time of day as a fraction.
bool is_day_serial(std::string_view text) {
  const std::optional<double> days = parse_number(text);
  return days && *days > 30'000 && *days < 80'000;
}

bool is_date(std::string_view text) {
  return text.find(':') != std::string_view::npos && is_readable(TraceField::kSubmit, text);
}

// With a decimal point or comma.
std::optional<double> as_days(std::string_view text) {
  std::string number(text);
  std::ranges::replace(number, ',', '.');
  const std::optional<double> days = parse_number(number);
  return days && *days > 0 && *days < kMostDaysToRun ? days : std::nullopt;
}

bool is_nearly_whole(double number) { return std::abs(number - std::round(number)) < 1e-4; }

class Sacct final : public TraceFormat {
 public:
  explicit Sacct(TableHeader header) : header_(std::move(header)) {}

  std::string_view name() const override { return "sacct"; }

  // A job's name may begin with anything, and so may a line of its command.
  bool looks_like_row(std::string_view line) const override {
    if (!held_.empty()) return line.find(header_.separator()) != std::string_view::npos;
    return header_.begins_with_name() && header_.cells_of(line).size() >= header_.size();
  }

  void read(std::string_view line, int64_t number, TraceBuilder& trace) override {
    if (read_header(line, trace)) return;
    const std::vector<std::string> cells = header_.cells_of(line);
    Row row;
    if (const auto match = header_.match(cells, row); match != TableHeader::Match::kNone) {
      finish(trace);
      take(match, std::move(row), line, number, trace);
      return;
    }
    if (header_.begins_row(cells) || !header_.has_text() || held_.size() == kMostLinesInRow) {
      finish(trace);
    } else if (text_may_go_on_ && cells.size() < header_.size() &&
               std::ranges::none_of(cells, is_date)) {
      return;
    }
    text_may_go_on_ = false;
    held_.push_back({std::string(line), number});
    if (held_.size() > 1) join_held(trace);
  }

  // Lines that made no row together are each judged alone.
  void finish(TraceBuilder& trace) override {
    for (const auto& [line, number] : std::exchange(held_, {})) {
      const std::vector<std::string> cells = header_.cells_of(line);
      if (std::optional<Row> row = header_.take_in_order(cells)) {
        add(*std::move(row), number, trace);
      } else {
        trace.skip({"not as many columns as the header has", quote(line)}, number);
      }
    }
    text_may_go_on_ = false;
  }

 private:
  struct Line {
    std::string text;
    int64_t number;
  };

  // Outputs that were appended to one file each bring a header, perhaps with other columns.
  bool read_header(std::string_view line, TraceBuilder& trace) {
    if (std::ranges::count_if(line, [](char c) { return c >= '0' && c <= '9'; }) > 2) return false;
    if (std::exchange(is_below_header_, false) && header_.read_rule(line)) return true;
    std::optional<TableHeader> header = TableHeader::read(line);
    if (!header) return false;
    const bool may_be_text = !held_.empty() || header->separator() != header_.separator();
    if (may_be_text && !header->missing_columns().empty()) return false;
    finish(trace);
    header_ = *std::move(header);
    is_below_header_ = true;
    return true;
  }

  void join_held(TraceBuilder& trace) {
    std::string text;
    for (const Line& line : held_) text += line.text + kLineBreak;
    text.pop_back();
    const std::vector<std::string> cells = header_.cells_of(text);
    Row row;
    const auto match = header_.match(cells, row);
    if (match == TableHeader::Match::kNone) return;
    take(match, std::move(row), held_.front().text, held_.front().number, trace);
    held_.clear();
  }

  void take(TableHeader::Match match, Row row, std::string_view line, int64_t number,
            TraceBuilder& trace) {
    if (match == TableHeader::Match::kOne) {
      add(std::move(row), number, trace);
    } else {
      trace.skip({"text with separators in it, which leaves the columns ambiguous", quote(line)},
                 number);
    }
    text_may_go_on_ = header_.ends_with_text();
  }

  void add(Row row, int64_t line, TraceBuilder& trace) {
    std::optional<Unusable> unusable = check_is_job(row);
    if (!unusable) unusable = check_date(row);
    if (!unusable) unusable = check_runtime(row.known(TraceField::kRuntime), line, trace);
    if (unusable) {
      trace.skip(*unusable, line);
    } else {
      trace.add_once(std::move(row), line);
    }
  }

  // Seconds from the start of a history pass through the range of dates, but do not begin in it.
  std::optional<Unusable> check_date(const Row& row) {
    const std::string_view time =
        row.known(row.has(TraceField::kSubmit) ? TraceField::kSubmit : TraceField::kStart);
    counts_seconds_ |= parse_number(time) && !is_day_serial(time);
    if (!is_day_serial(time) || counts_seconds_) return std::nullopt;
    return Unusable{"a spreadsheet's number for a date; save dates as ISO 8601", quote(time)};
  }

  // A spreadsheet turns 01:00:00 into 0.041666667 days. Where it has, a 2 may be two days as well.
  std::optional<Unusable> check_runtime(std::string_view text, int64_t line, TraceBuilder& trace) {
    constexpr std::string_view kReason =
        "an ambiguous run time: seconds, or a spreadsheet's days; save it as HH:MM:SS, or use "
        "ElapsedRaw";
    const std::optional<double> days = as_days(text);
    if (!days) return std::nullopt;
    // Under another name seconds may have a fraction, but hardly one that is seconds of a day.
    const bool is_fraction = header_.has_elapsed() ? *days != std::floor(*days)
                                                   : *days < 1 && !is_nearly_whole(*days * 1e5) &&
                                                         is_nearly_whole(*days * kSecondsPerDay);
    if (is_fraction && !std::exchange(counts_days_, true)) trace.retract({kReason}, maybe_days_);
    if (counts_days_) return Unusable{kReason, quote(text)};
    maybe_days_.push_back(line);
    return std::nullopt;
  }

  TableHeader header_;
  bool is_below_header_ = false;
  std::vector<Line> held_;  // no rows alone, but perhaps the first lines of one
  bool text_may_go_on_ = false;
  bool counts_seconds_ = false;
  bool counts_days_ = false;
  std::vector<int64_t> maybe_days_;
};

}  // namespace

Result<std::unique_ptr<TraceFormat>> recognise_sacct(std::string_view line) {
  std::unique_ptr<TraceFormat> format;
  if (std::optional<TableHeader> header = TableHeader::read(line)) {
    if (const std::vector<std::string> missing = header->missing_columns(); !missing.empty()) {
      return invalid(
          fmt::format("the header lacks {}; use {}", join(missing, " and "), kSacctCommand));
    }
    format = std::make_unique<Sacct>(*std::move(header));
  }
  return format;
}

}  // namespace bindd
