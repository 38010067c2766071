#include "agent/tools/simulate/trace/cells.h"

#include <csv.h>

namespace bindd {

std::vector<std::string> split_cells(std::string_view line, char separator) {
  std::vector<std::string> cells;
  const auto add = [](void* cell, size_t size, void* all) {
    static_cast<decltype(cells)*>(all)->emplace_back(static_cast<char*>(cell), size);
  };
  csv_parser parser;
  csv_init(&parser, CSV_STRICT | CSV_STRICT_FINI);
  csv_set_delim(&parser, separator);
  const bool is_csv =
      csv_parse(&parser, line.data(), line.size(), add, nullptr, &cells) == line.size() &&
      csv_fini(&parser, add, nullptr, &cells) == 0;
  csv_free(&parser);
  if (is_csv) return cells;
  std::string unquoted(line);
  return std::erase(unquoted, '"') > 0 ? split_cells(unquoted, separator) : cells;
}

}  // namespace bindd
