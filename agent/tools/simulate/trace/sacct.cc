// What `sacct` prints, or a spreadsheet makes of it: a header, then a row for each job and step.

#include <algorithm>
#include <utility>
#include <vector>

#include "agent/base/text.h"
#include "agent/tools/simulate/trace/formats.h"
#include "agent/tools/simulate/trace/spreadsheet.h"
#include "agent/tools/simulate/trace/table_header.h"

namespace bindd {
namespace {

constexpr size_t kMostLinesInRow = 256;

bool is_date(std::string_view text) {
  return text.find(':') != std::string_view::npos && is_readable(TraceField::kSubmit, text);
}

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
    if (!unusable) unusable = spreadsheet_.check(row, header_.has_elapsed(), line, trace);
    if (unusable) {
      trace.skip(*unusable, line);
    } else {
      trace.add_once(std::move(row), line);
    }
  }

  TableHeader header_;
  bool is_below_header_ = false;
  std::vector<Line> held_;  // no rows alone, but perhaps the first lines of one
  bool text_may_go_on_ = false;
  SpreadsheetCheck spreadsheet_;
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
