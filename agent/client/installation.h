// Where the project's other programs are.
#pragma once

#include <string>
#include <string_view>

#include "agent/base/result.h"

namespace bindd {

// Beside this program in a build tree, else in `directory` (where it is installed), which moves
// along if the whole installation was moved.
Result<std::string> find_program(std::string_view name, std::string_view directory);

}  // namespace bindd
