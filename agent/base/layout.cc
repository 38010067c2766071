#include "agent/base/layout.h"

#include <utf8proc.h>

#include <algorithm>
#include <numeric>

#include "agent/base/text.h"

namespace bindd {
namespace {

constexpr int kGap = 2;
constexpr int kNarrowestWrapped = 7;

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

// How many bytes of `text` go on a line.
size_t line_length(std::string_view text, int width) {
  size_t end = 0;
  size_t last_break = 0;
  while (end < text.size()) {
    const Glyph glyph = first_glyph(text.substr(end));
    if (text[end] == ' ') last_break = end;
    width -= glyph.columns;
    if (width < 0 && end > 0) return last_break > 0 ? last_break : end;
    if (text[end] == ',') last_break = end + 1;
    end += glyph.bytes;
  }
  return end;
}

std::string blanks(int count) { return std::string(std::max(count, 0), ' '); }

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
  return fmt::format("{}{}", text, blanks(width - display_width(text)));
}

std::string count_of(int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::vector<std::string> wrap(std::string_view text, int width) {
  std::vector<std::string> lines;
  do {
    const size_t length = line_length(text, width);
    lines.emplace_back(text.substr(0, length));
    text.remove_prefix(std::min(text.find_first_not_of(' ', length), text.size()));
  } while (!text.empty());
  return lines;
}

std::string hanging(std::string_view label, std::string_view text, int width) {
  const int indent = display_width(label);
  return fmt::format("{}{}\n", label,
                     join(wrap(text, width - indent), fmt::format("\n{}", blanks(indent))));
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
  for (const auto& row : rows_) {
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], display_width(row[i]));
  }
  const int gaps = kGap * static_cast<int>(widths.size() - 1);
  for (int total = std::accumulate(widths.begin(), widths.end(), gaps); total > width; --total) {
    int* widest = nullptr;
    for (size_t i = 0; i < widths.size(); ++i) {
      if (columns_[i].style != Style::kWrapped || widths[i] <= kNarrowestWrapped) continue;
      if (widest == nullptr || widths[i] >= *widest) widest = &widths[i];
    }
    if (widest == nullptr) break;
    --*widest;
  }
  return widths;
}

std::vector<std::string> Table::lines(int width) const {
  const std::vector<int> widths = column_widths(width);
  std::vector<std::string> lines;
  for (const auto& row : rows_) {
    const size_t top = lines.size();
    int offset = 0;
    for (size_t i = 0; i < row.size(); offset += widths[i++] + kGap) {
      size_t line = top;
      for (const std::string& piece : wrap(row[i], widths[i])) {
        if (line == lines.size()) lines.emplace_back();
        std::string& text = lines[line++];
        if (piece.empty()) continue;
        const int indent =
            columns_[i].style == Style::kRight ? widths[i] - display_width(piece) : 0;
        text = pad_right(text, offset + indent) + piece;
      }
    }
  }
  return lines;
}

std::string Table::to_string(int width) const { return join(lines(width), "\n") + '\n'; }

}  // namespace bindd
