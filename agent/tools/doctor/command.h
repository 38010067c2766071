// Asking a scheduler's own programs.
#pragma once

#include <string>
#include <vector>

#include "agent/base/result.h"

namespace bindd::cli {

// The standard output of a command that succeeds within a few seconds.
Result<std::string> output_of(std::vector<std::string> command);

}  // namespace bindd::cli
