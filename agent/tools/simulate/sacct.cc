// What `sacct -P` prints, or a spreadsheet makes of it: a header, then a row for each job and step.

#include <algorithm>
#include <unordered_set>
#include <vector>

#include "agent/base/text.h"
#include "agent/tools/simulate/cells.h"
#include "agent/tools/simulate/formats.h"

namespace bindd {
namespace {

struct Header {
  char separator = 0;
  std::vector<std::optional<TraceField>> columns;

  bool has(TraceField field) const { return std::count(columns.begin(), columns.end(), field) > 0; }
  int64_t known_columns() const {
    return std::count_if(columns.begin(), columns.end(), [](auto field) { return field; });
  }
};

std::optional<Header> read_header(std::string_view line) {
  for (const char separator : {'|', '\t', ';', ','}) {
    Header header{separator};
    for (const std::string& cell : split_cells(line, separator)) {
      const auto field = field_named(cell);
      header.columns.push_back(field && !header.has(*field) ? field : std::nullopt);
    }
    if (header.known_columns() >= 2) return header;
  }
  return std::nullopt;
}

Result<> check_columns(const Header& header) {
  std::vector<std::string> missing;
  if (!header.has(TraceField::kSubmit) && !header.has(TraceField::kStart))
    missing.emplace_back("Submit");
  if (!header.has(TraceField::kRuntime) &&
      !(header.has(TraceField::kStart) && header.has(TraceField::kEnd))) {
    missing.emplace_back("Elapsed");
  }
  if (!header.has(TraceField::kCpus) && !header.has(TraceField::kTres) &&
      !header.has(TraceField::kRequestedCpus)) {
    missing.emplace_back("NCPUS");
  }
  if (missing.empty()) return Done{};
  return invalid(fmt::format("the header lacks {}; use {}", join(missing, " and "), kSacctCommand));
}

// A spreadsheet counts days from 1900, and gives the time of day as a fraction.
bool is_day_serial(std::string_view text) {
  const std::optional<double> days = parse_number(text);
  return days && *days > 30'000 && *days < 80'000;
}

class Sacct final : public TraceFormat {
 public:
  explicit Sacct(Header header) : header_(std::move(header)) {}

  std::string_view name() const override { return "sacct"; }

  // A job's name may begin with anything.
  bool looks_like_row(std::string_view line) const override {
    return header_.columns[0] == TraceField::kName &&
           split_cells(line, header_.separator).size() >= header_.columns.size();
  }

  // Outputs that were appended to one file each bring a header, perhaps with other columns.
  bool is_framing(std::string_view line) override {
    if (std::count_if(line.begin(), line.end(), [](char c) { return c >= '0' && c <= '9'; }) > 2) {
      return false;
    }
    std::optional<Header> header = read_header(line);
    if (!header) return false;
    header_ = *std::move(header);
    return true;
  }

  std::optional<Unusable> split_row(std::string_view line, Row& row) override {
    cells_ = split_cells(line, header_.separator);
    if (!fit_to_header(cells_)) {
      return Unusable{"not as many columns as the header has", quote(line)};
    }
    for (size_t i = 0; i < cells_.size(); ++i) {
      if (header_.columns[i]) row.set(*header_.columns[i], cells_[i]);
    }
    const std::string_view id = row.known(TraceField::kId);
    if (auto step = check_is_job(row)) return step;
    // Seconds from the start of a history pass through that range too, but do not begin in it.
    const std::string_view time =
        row.known(row.has(TraceField::kSubmit) ? TraceField::kSubmit : TraceField::kStart);
    counts_seconds_ |= parse_number(time) && !is_day_serial(time);
    if (is_day_serial(time) && !counts_seconds_) {
      return Unusable{"a spreadsheet's number for a date; save dates as ISO 8601", quote(time)};
    }
    if (id.empty() || (row.has(TraceField::kEnd) && row.known(TraceField::kEnd).empty()))
      return std::nullopt;
    const std::string key =
        fmt::format("{}|{}|{}", id, row.known(TraceField::kSubmit), row.known(TraceField::kStart));
    if (seen_.insert(std::hash<std::string>()(key)).second) return std::nullopt;
    return Unusable{"a job that an earlier row has", quote(id)};
  }

 private:
  // sacct does not escape a separator in a job's name, so the name takes any cells that are over.
  bool fit_to_header(std::vector<std::string>& cells) const {
    const auto& columns = header_.columns;
    const auto name = std::find(columns.begin(), columns.end(), TraceField::kName);
    if (cells.size() > columns.size() && name != columns.end()) {
      const auto first = cells.begin() + (name - columns.begin());
      cells.erase(first, first + static_cast<ptrdiff_t>(cells.size() - columns.size()));
    }
    while (cells.size() > columns.size() && trim(cells.back()).empty()) cells.pop_back();
    return cells.size() == columns.size();
  }

  Header header_;
  std::vector<std::string> cells_;
  std::unordered_set<size_t> seen_;
  bool counts_seconds_ = false;
};

}  // namespace

Result<std::unique_ptr<TraceFormat>> recognise_sacct(std::string_view line) {
  std::unique_ptr<TraceFormat> format;
  if (std::optional<Header> header = read_header(line)) {
    BINDD_TRY(check_columns(*header));
    format = std::make_unique<Sacct>(*std::move(header));
  }
  return format;
}

}  // namespace bindd
