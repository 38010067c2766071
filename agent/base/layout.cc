#include "agent/base/layout.h"

#include <utf8proc.h>

#include <algorithm>
#include <climits>
#include <numeric>

#include "agent/base/text.h"

namespace bindd {
namespace {

constexpr int kGap = 2;
constexpr int kNarrowestWrapped = 7;
// A longer word overflows its column, so that one long id does not widen every row.
constexpr int kWidestInColumn = 20;

struct Glyph {
  size_t bytes;
  int columns;
};

Glyph first_glyph(std::string_view text) {
  if (text[0] == '\x1b') return {std::min(text.find('m'), text.size() - 1) + 1, 0};
  const auto [code, bytes] = first_character(text);
  if (bytes == 0) return {1, 1};
  // wcwidth() would need a UTF-8 locale, which a service or a batch job seldom has.
  return {bytes, utf8proc_charwidth(static_cast<int32_t>(code))};
}

// How many bytes of `text` fit in `width` columns. The first character always counts.
size_t fitting_length(std::string_view text, int width) {
  size_t end = 0;
  while (end < text.size()) {
    const Glyph glyph = first_glyph(text.substr(end));
    width -= glyph.columns;
    if (width < 0 && end > 0) break;
    end += glyph.bytes;
  }
  return end;
}

// How many bytes of `text` go on a line. A list breaks at its commas only if it fills the line.
size_t line_length(std::string_view text, int width, int screen) {
  const size_t fitting = fitting_length(text, width);
  if (fitting == text.size()) return fitting;
  const size_t start = std::min(text.find_first_not_of(' '), fitting);
  if (const size_t blank = text.rfind(' ', fitting); blank != text.npos && blank > start)
    return text.find_last_not_of(' ', blank) + 1;
  if (const size_t comma = text.rfind(',', fitting - 1); comma != text.npos) return comma + 1;
  size_t word = std::min(text.find_first_of(" ,", start), text.size());
  if (text.substr(word).starts_with(',')) ++word;
  return display_width(text.substr(0, word)) <= screen ? word : fitting;
}

// Lines of `width` columns. A longer word gets a longer line, unless it is wider than the screen.
std::vector<std::string_view> wrap(std::string_view text, int width, int screen) {
  std::vector<std::string_view> lines;
  while (!text.empty()) {
    const size_t length = line_length(text, width, screen);
    lines.push_back(text.substr(0, length));
    text.remove_prefix(std::min(text.find_first_not_of(' ', length), text.size()));
  }
  return lines;
}

int total_of(const std::vector<int>& widths) {
  return std::accumulate(widths.begin(), widths.end(), kGap * static_cast<int>(widths.size() - 1));
}

// Adds `piece` at column `offset`, or further left if the screen ends sooner. It goes on the first
// line from `line` on that has room, and that line's index is returned.
size_t put(std::vector<std::string>& lines, size_t line, std::string_view piece, int offset,
           int screen) {
  offset = std::min(offset, screen - display_width(piece));
  const auto has_room = [&](const std::string& text) {
    return text.empty() || display_width(text) + (text.ends_with(' ') ? 0 : 1) <= offset;
  };
  while (line < lines.size() && !has_room(lines[line])) ++line;
  if (line == lines.size()) lines.emplace_back();
  lines[line] = pad_right(lines[line], offset).append(piece);
  return line;
}

}  // namespace

int display_width(std::string_view text) {
  int width = 0;
  while (!text.empty()) {
    const Glyph glyph = first_glyph(text);
    width += glyph.columns;
    text.remove_prefix(glyph.bytes);
  }
  return width;
}

std::string pad_right(std::string_view text, int width) {
  return fmt::format("{}{:{}}", text, "", std::max(width - display_width(text), 0));
}

std::string count_of(int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, by_count(count, "", "s"));
}

std::string hanging(std::string_view label, std::string_view text, int width) {
  const int indent = display_width(label);
  std::vector<std::string> lines = {std::string(label)};
  size_t line = 0;
  for (const std::string_view piece : wrap(text, width - indent, width))
    line = put(lines, line, piece, indent, width) + 1;
  return join(lines, "\n") + '\n';
}

Table::Table(std::vector<Column> columns) : columns_(std::move(columns)), rows_(1) {
  for (const Column& column : columns_) rows_[0].push_back(column.heading);
}

void Table::add_column(Column column, std::vector<std::string> cells) {
  rows_[0].push_back(column.heading);
  columns_.push_back(std::move(column));
  for (size_t i = 0; i < cells.size(); ++i) rows_[i + 1].push_back(std::move(cells[i]));
}

std::vector<int> Table::column_widths(int width) const {
  std::vector<int> widths(columns_.size());
  std::vector<int> least(columns_.size(), kNarrowestWrapped);
  for (size_t i = 0; i < columns_.size(); ++i) {
    for (const auto& row : rows_) {
      widths[i] = std::max(widths[i], display_width(row[i]));
      if (display_width(row[i]) <= least[i]) continue;
      for (const std::string_view word : wrap(row[i], 1, INT_MAX)) {
        if (const int columns = display_width(word); columns <= kWidestInColumn)
          least[i] = std::max(least[i], columns);
      }
    }
  }
  for (int total = total_of(widths); total > width; --total) {
    int* widest = nullptr;
    for (size_t i = 0; i < widths.size(); ++i) {
      if (columns_[i].style != Style::kWrapped || widths[i] <= least[i]) continue;
      if (widest == nullptr || widths[i] >= *widest) widest = &widths[i];
    }
    if (widest == nullptr) break;
    --*widest;
  }
  return widths;
}

bool Table::fits(int width) const { return total_of(column_widths(width)) <= width; }

std::vector<std::string> Table::lines(int width) const {
  if (std::ranges::count(columns_, Style::kWrapped, &Column::style) == 0) width = INT_MAX;
  const std::vector<int> widths = column_widths(width);
  std::vector<std::string> lines;
  for (const auto& row : rows_) {
    size_t top = lines.size();
    lines.emplace_back();
    int offset = 0;
    for (size_t i = 0; i < row.size(); offset += widths[i++] + kGap) {
      if (i > 0 && offset + widths[i] > width) {
        offset = kFoldIndent;
        top = lines.size();
      }
      const std::vector<std::string_view> pieces = wrap(row[i], widths[i], width);
      for (size_t at = 0, line = top; at < pieces.size(); ++at, ++line) {
        const int indent =
            columns_[i].style == Style::kRight ? widths[i] - display_width(pieces[at]) : 0;
        line = put(lines, line, pieces[at], offset + indent, width);
        // The cells after a word that overflows follow on the next line.
        if (at == 0) top = line;
      }
    }
  }
  return lines;
}

std::string Table::to_string(int width) const { return join(lines(width), "\n") + '\n'; }

}  // namespace bindd
