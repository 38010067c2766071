// Where the project's other programs are.
#pragma once

#include <string>
#include <string_view>

#include "agent/base/result.h"

namespace bindd {

// Looks beside this program in a build tree, and otherwise in the installed `directory`. If the
// whole installation was moved, `directory` is taken to have moved with it.
Result<std::string> find_program(std::string_view name, std::string_view directory);

}  // namespace bindd
