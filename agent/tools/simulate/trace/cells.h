// The cells of one line of a table.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace bindd {

// Each without its quotes and the blanks around it. sacct quotes nothing, so where the quotes of a
// line are not those of CSV, they belong to a job's name and join no cells.
std::vector<std::string> split_cells(std::string_view line, char separator);

}  // namespace bindd
