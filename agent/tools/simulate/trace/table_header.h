// The header of what sacct prints, and which cell of a row belongs to which of its columns.
// sacct escapes nothing, so a job's name or command line may hold separators and line ends.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "agent/tools/simulate/trace/row.h"

namespace bindd {

// Stands for the line end in a row of several lines.
inline constexpr char kLineBreak = '\x1f';

class TableHeader {
 public:
  using Cells = std::span<const std::string>;
  enum class Match { kNone, kOne, kSeveral };

  static std::optional<TableHeader> read(std::string_view line);
  // Without -P, a line of dashes below the header gives the widths. False for any other line.
  bool read_rule(std::string_view line);

  char separator() const { return separator_; }
  size_t size() const { return columns_.size(); }
  bool has(TraceField field) const;
  // The names of those without which no row is of use.
  std::vector<std::string> missing_columns() const;
  bool begins_with_name() const { return columns_.front().field == TraceField::kName; }
  bool ends_with_text() const { return columns_.back().is_text; }
  bool has_text() const;
  // Its run time has the name under which sacct writes no plain number.
  bool has_elapsed() const { return has_elapsed_; }

  std::vector<std::string> cells_of(std::string_view line) const;
  // One cell for each column, whatever they hold.
  std::optional<Row> take_in_order(Cells cells) const;
  // Fills in `row`, if every way to give the surplus to columns of text reads the same.
  Match match(Cells cells, Row& row) const;
  // The cells before the first text are those of a job.
  bool begins_row(Cells cells) const;

 private:
  struct Column {
    std::optional<TraceField> field;
    bool is_text = false;
    bool is_clock = false;  // sacct writes it with colons

    bool takes(std::string_view cell) const;
    // In a row that may be shifted, an empty cell proves nothing, nor a plain number much.
    bool claims(std::string_view cell, bool needs_colons) const;
  };

  TableHeader(char separator, Cells names);
  std::optional<std::vector<std::string>> cut_by_widths(std::string_view line) const;
  bool is_plain(Cells cells) const;
  Match align(Cells cells, bool needs_colons, Row& row) const;

  char separator_;
  std::vector<Column> columns_;
  std::vector<std::pair<size_t, size_t>> places_;  // where each column begins and ends
  bool has_elapsed_ = false;
};

}  // namespace bindd
