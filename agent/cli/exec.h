// Replaces this process with a job's command.
#pragma once

#include <string>
#include <vector>

#include "agent/base/result.h"

namespace bindd::cli {

// Searches PATH as a shell does. Call it first, so that a missing command does not queue for CPUs.
Result<std::string> find_command(const std::string& name);
// Returns only if the exec fails.
Error become(const std::string& file, std::vector<std::string> words);
// Reports an error of the two functions above, and returns a shell's exit code for that error.
int report_failed_start(const Error& error);

}  // namespace bindd::cli
