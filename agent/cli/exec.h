// Becoming a job's command.
#pragma once

#include <string>
#include <vector>

#include "agent/base/result.h"

namespace bindd::cli {

// Looks as a shell does, but before the job queues for CPUs that it could not use.
Result<std::string> find_command(const std::string& name);
// Returns only if it fails.
Error become(const std::string& file, std::vector<std::string> words);
// Reports an error of either, and gives a shell's exit code for it.
int report_failed_start(const Error& error);

}  // namespace bindd::cli
