#include "agent/tools/simulate/trace/table_header.h"

#include <algorithm>
#include <cctype>

#include "agent/base/text.h"
#include "agent/tools/simulate/trace/cells.h"

namespace bindd {
namespace {

// A column that is not read counts as text, unless sacct is known to put a single word there.
bool holds_one_word(std::string_view name) {
  constexpr std::string_view kNames =
      "  allocnodes associd cluster consumedenergy consumedenergyraw cputime cputimeraw dbindex "
      "derivedexitcode elapsed elapsedraw eligible exitcode gid group jobid jobidraw maxrss "
      "maxvmsize ncpus alloccpus nnodes ntasks planned priority qos qosraw reqmem reqnodes "
      "restarts "
      "suspended systemcpu timelimit timelimitraw totalcpu uid user usercpu ";
  return kNames.find(fmt::format(" {} ", to_lower(trim(name)))) != std::string_view::npos;
}

std::vector<std::string> split_words(std::string_view line) {
  std::vector<std::string> words;
  for (const std::string_view word : split(trim(line), ' ')) {
    if (!word.empty()) words.emplace_back(word);
  }
  return words;
}

bool are_blank(TableHeader::Cells cells) {
  return std::ranges::all_of(cells, [](std::string_view cell) { return trim(cell).empty(); });
}

}  // namespace

bool TableHeader::Column::takes(std::string_view cell) const {
  return is_text ||
         (cell.find(kLineBreak) == std::string_view::npos && (!field || is_readable(*field, cell)));
}

bool TableHeader::Column::claims(std::string_view cell, bool needs_colons) const {
  const bool may_be_empty = is_text || !field || field == TraceField::kTres;
  if (cell.empty()) return may_be_empty;
  return takes(cell) && !(needs_colons && is_clock && parse_number(cell));
}

TableHeader::TableHeader(char separator, Cells names) : separator_(separator) {
  for (const std::string& name : names) {
    std::optional<TraceField> field = field_named(name);
    if (field && has(*field)) field.reset();
    if (field == TraceField::kRuntime) has_elapsed_ = to_lower(trim(name)) == "elapsed";
    const bool is_clock = field == TraceField::kSubmit || field == TraceField::kStart ||
                          field == TraceField::kEnd ||
                          (field == TraceField::kRuntime && has_elapsed_);
    columns_.push_back(
        {field, field ? field == TraceField::kName : !holds_one_word(name), is_clock});
  }
  // With --delimiter=, its commas are more cells.
  if (separator != ',' || !has(TraceField::kCpus)) return;
  for (Column& column : columns_) column.is_text |= column.field == TraceField::kTres;
}

std::optional<TableHeader> TableHeader::read(std::string_view line) {
  for (const char separator : {'|', '\t', ';', ',', ' '}) {
    TableHeader header(separator,
                       separator == ' ' ? split_words(line) : split_cells(line, separator));
    const auto is_known = [](const Column& column) { return column.field.has_value(); };
    if (std::ranges::count_if(header.columns_, is_known) < 2) continue;
    // Any title has blanks, and may have two of the words.
    if (separator != ' ' || header.missing_columns().empty() || trim(line).starts_with("JobID")) {
      return header;
    }
  }
  return std::nullopt;
}

bool TableHeader::read_rule(std::string_view line) {
  if (trim(line).find_first_not_of("-=| ") != std::string_view::npos) return false;
  places_.clear();
  for (size_t first = line.find('-'); first < line.size();) {
    const size_t end = std::min(line.find_first_not_of('-', first), line.size());
    places_.emplace_back(first, end);
    first = line.find('-', end);
  }
  if (separator_ != ' ' || places_.size() != columns_.size()) places_.clear();
  return true;
}

bool TableHeader::has(TraceField field) const {
  return std::ranges::any_of(columns_, [&](const Column& column) { return column.field == field; });
}

bool TableHeader::has_text() const { return std::ranges::any_of(columns_, &Column::is_text); }

std::vector<std::string> TableHeader::missing_columns() const {
  using enum TraceField;
  std::vector<std::string> missing;
  if (!has(kSubmit) && !has(kStart)) missing.emplace_back("Submit");
  if (!has(kRuntime) && !(has(kStart) && has(kEnd))) missing.emplace_back("Elapsed");
  if (!has(kCpus) && !has(kTres) && !has(kRequestedCpus)) missing.emplace_back("NCPUS");
  return missing;
}

// Nothing, if a cell has outgrown its column or the line ends early.
std::optional<std::vector<std::string>> TableHeader::cut_by_widths(std::string_view line) const {
  if (places_.empty()) return std::nullopt;
  std::vector<std::string> cells;
  for (const auto& [first, end] : places_) {
    const bool is_cut_off = first >= line.size() && columns_[cells.size()].field;
    if (is_cut_off || (end < line.size() && line[end] != ' ')) return std::nullopt;
    cells.emplace_back(trim(line.substr(std::min(first, line.size()), end - first)));
  }
  return cells;
}

std::vector<std::string> TableHeader::cells_of(std::string_view line) const {
  if (separator_ == ' ') {
    if (auto cells = cut_by_widths(line)) return *std::move(cells);
    return split_words(line);
  }
  std::vector<std::string> cells = split_cells(line, separator_);
  if (separator_ != '|' || cells.size() >= size()) return cells;
  // Quotes in two cells of text have joined all between them.
  std::string unquoted(line);
  std::erase(unquoted, '"');
  return split_cells(unquoted, separator_);
}

std::optional<Row> TableHeader::take_in_order(Cells cells) const {
  if (cells.size() < size() || !are_blank(cells.subspan(size()))) return std::nullopt;
  Row row;
  for (size_t i = 0; i < size(); ++i) {
    if (columns_[i].field) row.set(*columns_[i].field, cells[i]);
  }
  return row;
}

// Nearly every row is, and this spares it reading its dates twice.
bool TableHeader::is_plain(Cells cells) const {
  return std::ranges::equal(columns_, cells, [](const Column& column, std::string_view cell) {
    return cell.find_first_not_of("0123456789-:T") == std::string_view::npos || column.takes(cell);
  });
}

TableHeader::Match TableHeader::match(Cells cells, Row& row) const {
  constexpr size_t kMostSurplus = 4096;
  if (cells.size() < size() || cells.size() - size() > kMostSurplus) return Match::kNone;
  if (is_plain(cells)) {
    row = take_in_order(cells).value_or(Row());
    return Match::kOne;
  }
  const Match as_sacct_writes = align(cells, /*needs_colons=*/true, row);
  return as_sacct_writes != Match::kNone ? as_sacct_writes
                                         : align(cells, /*needs_colons=*/false, row);
}

TableHeader::Match TableHeader::align(Cells cells, bool needs_colons, Row& row) const {
  // reached[i][k]: the columns before i can take the cells before i + k.
  const size_t shifts = cells.size() - size() + 1;
  std::vector reached(size() + 1, std::vector<bool>(shifts));
  reached[0][0] = true;
  for (size_t i = 0; i < size(); ++i) {
    for (size_t k = 0; k < shifts; ++k) {
      reached[i + 1][k] = (reached[i][k] && columns_[i].claims(cells[i + k], needs_colons)) ||
                          (columns_[i].is_text && k > 0 && reached[i + 1][k - 1]);
    }
  }
  // Going back, only the shifts that lead to the row's end are left.
  std::vector<bool> left(shifts);
  for (size_t k = 0; k < shifts; ++k) {
    left[k] = reached[size()][k] && are_blank(cells.subspan(size() + k));
  }
  if (std::count(left.begin(), left.end(), true) == 0) return Match::kNone;
  for (size_t i = size(); i-- > 0;) {
    const Column& column = columns_[i];
    std::optional<std::string_view> value;
    bool later = false;
    for (size_t k = shifts; k-- > 0;) {
      later = left[k] || (column.is_text && later);
      left[k] = later && reached[i][k];
      if (!left[k] || !column.field || column.is_text) continue;
      if (value && *value != cells[i + k]) return Match::kSeveral;
      value = cells[i + k];
    }
    if (value) row.set(*column.field, *value);
  }
  return Match::kOne;
}

bool TableHeader::begins_row(Cells cells) const {
  size_t i = 0;
  for (; i < size() && !columns_[i].is_text; ++i) {
    if (i + 1 >= cells.size()) return i > 0;
    const bool is_id = columns_[i].field == TraceField::kId;
    if (!columns_[i].takes(cells[i]) ||
        (is_id && std::isdigit(static_cast<unsigned char>(cells[i][0])) == 0)) {
      return false;
    }
  }
  return i > 0;
}

}  // namespace bindd
