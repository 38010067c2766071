// Runs a scheduler's own programs.
#pragma once

#include <string>
#include <vector>

#include "agent/base/result.h"

namespace bindd::cli {

// Returns the command's standard output. The command must succeed within a few seconds.
Result<std::string> output_of(std::vector<std::string> command);

}  // namespace bindd::cli
