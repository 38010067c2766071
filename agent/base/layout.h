// Text laid out in the columns of a terminal. Nothing is ever cut off: what is too wide wraps.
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

// Lines of at most `width` columns, broken at a blank or after a comma where there is one.
std::vector<std::string> wrap(std::string_view text, int width);
// `text` after `label`, with its further lines indented as far.
std::string hanging(std::string_view label, std::string_view text, int width = kPageWidth);

class Table {
 public:
  enum class Style { kLeft, kRight, kWrapped };
  struct Column {
    std::string heading;
    Style style = Style::kLeft;
  };

  explicit Table(std::vector<Column> columns);
  void add(std::vector<std::string> row) { rows_.push_back(std::move(row)); }
  // `cells` must have one cell for each row.
  void add_column(Column column, std::vector<std::string> cells);
  // The first line has the headings. The widest wrapped columns are narrowed until the table fits.
  std::vector<std::string> lines(int width) const;
  std::string to_string(int width = kPageWidth) const;

 private:
  std::vector<int> column_widths(int width) const;

  std::vector<Column> columns_;
  std::vector<std::vector<std::string>> rows_;
};

}  // namespace bindd
