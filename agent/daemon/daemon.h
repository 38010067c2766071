// The running agent: its parts, its signals and its timers.
#pragma once

#include <string>
#include <vector>

#include "agent/base/result.h"
#include "agent/daemon/options.h"

namespace bindd {

// Validates the configuration against the host, and gives warnings.
Result<std::vector<std::string>> check_configuration(const Options& options);
// Serves until it is told to stop, or is idle for long enough.
Result<> serve(const Options& options);

}  // namespace bindd
