// What `sacct` prints, or a spreadsheet makes of it: a header, then a row for each job and step.
// sacct escapes nothing, so a job's name or command line may hold separators and line ends.

#include <csv.h>

#include <algorithm>
#include <span>
#include <utility>

#include "agent/base/text.h"
#include "agent/tools/simulate/trace/formats.h"

namespace bindd {
namespace {

using Cells = std::span<const std::string>;

// Lines are joined into one row only up to these limits.
constexpr size_t kLongestRow = size_t{64} << 10;
constexpr int64_t kMostLinesInRow = 256;
constexpr size_t kMostSurplusCells = 256;
constexpr std::string_view kColumnsInDoubt =
    "its columns are in doubt; give sacct -o only JobID,Submit,Start,End,Elapsed,NCPUS";

class TableHeader {
 public:
  static std::optional<TableHeader> read(std::string_view line) {
    const auto is_digit = [](char letter) { return letter >= '0' && letter <= '9'; };
    if (std::ranges::count_if(line, is_digit) > 8) return std::nullopt;  // a row has a date
    for (const char separator : {'|', '\t', ';', ',', ' '}) {
      TableHeader header(separator, split_cells(line, separator));
      const auto is_read = [](std::optional<TraceField> field) { return field.has_value(); };
      if (std::ranges::count_if(header.columns_, is_read) < 2) continue;
      // Any title has blanks, and may have two of the words.
      if (separator != ' ' || header.missing().empty() || line.starts_with("JobID")) return header;
    }
    return std::nullopt;
  }

  char separator() const { return separator_; }
  size_t size() const { return columns_.size(); }
  bool begins_with_text() const { return !columns_.front(); }

  // The columns without which no row is of use.
  std::vector<std::string> missing() const {
    using enum TraceField;
    std::vector<std::string> names;
    if (!has(kSubmit) && !has(kStart)) names.emplace_back("Submit");
    if (!has(kRuntime) && !has(kElapsed) && !(has(kStart) && has(kEnd))) {
      names.emplace_back("Elapsed");
    }
    if (!has(kCpus) && !has(kSlurmCpus) && !has(kTres) && !has(kRequestedCpus)) {
      names.emplace_back("NCPUS");
    }
    return names;
  }

  // Without -P, a line of dashes below the header gives the widths. False for any other line.
  bool read_rule(std::string_view line) {
    if (line.find_first_not_of("-=| ") != line.npos) return false;
    ends_.clear();
    for (const std::string_view dashes : words_of(line))
      ends_.push_back(dashes.end() - line.begin());
    return true;
  }

  std::vector<std::string> cells_of(std::string_view line) const {
    const auto is_overrun = [&](size_t end) { return end < line.size() && line[end] != ' '; };
    if (separator_ != ' ' || ends_.size() != size() || std::ranges::any_of(ends_, is_overrun)) {
      return split_cells(line, separator_);
    }
    std::vector<std::string> cells;
    for (size_t first = 0; const size_t end : ends_) {
      cells.emplace_back(line.substr(std::min(first, line.size()), end - first));
      first = end;
    }
    return cells;
  }

  // Each run of columns that are read must lie in exactly one place among the cells.
  OrUnusable<Row> row_of(std::string_view text) const {
    const std::vector<std::string> cells = cells_of(text);
    if (cells.size() < size() || cells.size() > size() + kMostSurplusCells) {
      return garbled(kColumnsInDoubt, quote(text));
    }
    Row row;
    for (size_t first = 0, end = 0; first < size(); first = ++end) {
      while (end < size() && columns_[end]) ++end;
      if (first == end) continue;
      const std::optional<size_t> shift = cells.size() == size() ? 0 : shift_of(first, end, cells);
      if (!shift) return garbled(kColumnsInDoubt, quote(text));
      for (size_t i = first; i < end; ++i) row.fields[*columns_[i]] = cells[i + *shift];
    }
    return row;
  }

 private:
  TableHeader(char separator, Cells names) : separator_(separator) {
    for (const std::string& name : names) {
      const std::optional<TraceField> field = field_named(name);
      columns_.push_back(field && has(*field) ? std::nullopt : field);
    }
    // With --delimiter=, the commas of AllocTRES make more cells, so NCPUS is the safer column.
    if (separator != ',' || !has(TraceField::kSlurmCpus)) return;
    std::ranges::replace(columns_, std::optional(TraceField::kTres), std::optional<TraceField>());
  }

  bool has(TraceField field) const {
    return std::ranges::count(columns_, std::optional(field)) > 0;
  }

  // How many surplus cells come before the columns from `first` to `end`, if only one number can.
  std::optional<size_t> shift_of(size_t first, size_t end, Cells cells) const {
    std::optional<size_t> found;
    for (size_t shift = 0; shift <= (first == 0 ? 0 : cells.size() - size()); ++shift) {
      bool fits = end < size() || join(cells.subspan(end + shift), "").empty();
      for (size_t i = first; fits && i < end; ++i)
        fits = is_readable(*columns_[i], cells[i + shift]);
      if (fits && std::exchange(found, shift)) return std::nullopt;
    }
    return found;
  }

  char separator_;
  std::vector<std::optional<TraceField>> columns_;  // a column that is not read may hold any text
  std::vector<size_t> ends_;                        // of each column of fixed width
};

}  // namespace

std::vector<std::string> split_cells(std::string_view line, char separator) {
  std::vector<std::string> cells;
  const auto add = [](void* cell, size_t size, void* all) {
    static_cast<decltype(cells)*>(all)->emplace_back(static_cast<char*>(cell), size);
  };
  if (separator != '|' && separator != ' ') {
    csv_parser parser;
    csv_init(&parser, CSV_STRICT | CSV_STRICT_FINI);
    csv_set_delim(&parser, separator);
    const bool is_csv =
        csv_parse(&parser, line.data(), line.size(), add, nullptr, &cells) == line.size() &&
        csv_fini(&parser, add, nullptr, &cells) == 0;
    csv_free(&parser);
    if (is_csv) return cells;
  }
  // sacct quotes nothing, so these quotes belong to a job's name and join no cells.
  std::string unquoted(line);
  std::erase(unquoted, '"');
  const auto pieces = separator == ' ' ? words_of(unquoted) : split(unquoted, separator);
  return {pieces.begin(), pieces.end()};
}

bool read_table(TraceReader& in) {
  std::optional<TableHeader> header = TableHeader::read(in.line());
  if (!header) return false;
  in.trace().format = "sacct";
  std::string begun;  // lines with too few cells, which the next line may complete
  int64_t first_line = 0;
  const auto end_row = [&] {
    if (!begun.empty()) in.add(header->row_of(std::exchange(begun, "")), first_line);
  };
  do {
    const std::string_view line = in.line();
    // Outputs that were appended to one file each bring a header, perhaps with other columns.
    if (const std::optional<TableHeader> next = TableHeader::read(line);
        next && (next->missing().empty() || next->separator() == header->separator())) {
      end_row();
      header = next;
      if (header->missing().empty()) continue;
      const std::string missing = join(header->missing(), " and ");
      in.refuse(fmt::format("the header lacks {}; use {}", missing, kSacctCommand), in.number());
    }
    if (header->read_rule(line)) continue;
    const bool is_whole = header->cells_of(line).size() >= header->size();
    // A job's name may begin with anything, and a row may begin with an empty cell.
    const bool may_be_row = is_whole && (header->begins_with_text() || line[0] == ';');
    if (is_comment(line) && begun.empty() && !may_be_row) continue;
    const bool is_long = begun.size() > kLongestRow || in.number() - first_line >= kMostLinesInRow;
    if (is_whole || is_long || header->separator() == ' ') end_row();
    if (begun.empty()) first_line = in.number();
    begun += fmt::format("{}{}", begun.empty() ? "" : "\\n", line);
    if (is_whole || header->cells_of(begun).size() >= header->size()) end_row();
  } while (in.next_line());
  end_row();
  return true;
}

}  // namespace bindd
