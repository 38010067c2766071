// Text laid out in the columns of a terminal. Nothing is ever cut off. Text wraps at blanks, and a
// long list after its commas. A word is broken only if it is wider than the whole screen.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace bindd {

inline constexpr int kPageWidth = 80;

// The columns that valid UTF-8 takes. Colour sequences take none.
int display_width(std::string_view text);
std::string pad_right(std::string_view text, int width);
// "1 job", "2 jobs"
std::string count_of(int64_t count, std::string_view noun);
// A word that agrees with a count: by_count(jobs, "runs", "run").
inline std::string_view by_count(int64_t count, std::string_view one, std::string_view many) {
  return count == 1 ? one : many;
}

// `text` after `label`, with its further lines indented as far.
std::string hanging(std::string_view label, std::string_view text, int width = kPageWidth);

class Table {
 public:
  // Where the columns begin that a narrow screen puts on a further line of each row.
  static constexpr int kFoldIndent = 5;
  enum class Style { kLeft, kRight, kWrapped };
  struct Column {
    std::string heading;
    Style style = Style::kLeft;
  };

  explicit Table(std::vector<Column> columns);
  void add(std::vector<std::string> row) { rows_.push_back(std::move(row)); }
  // `cells` must have one cell for each row.
  void add_column(Column column, std::vector<std::string> cells);
  // Whether narrowing the wrapped columns is enough to put all columns side by side.
  bool fits(int width) const;
  // The headings come first. The widest wrapped columns are narrowed until the table fits, and then
  // the last columns are folded onto further lines. A table without wrapped columns is never
  // fitted.
  std::vector<std::string> lines(int width) const;
  std::string to_string(int width = kPageWidth) const;

 private:
  std::vector<int> column_widths(int width) const;

  std::vector<Column> columns_;
  std::vector<std::vector<std::string>> rows_;
};

}  // namespace bindd
