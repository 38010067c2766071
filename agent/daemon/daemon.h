// The running agent: its parts, its signals and its timers.
#pragma once

#include "agent/daemon/options.h"

namespace bindd {

// Validates the configuration against the host.
Result<> check_configuration(const Options& options);
// Serves until it is told to stop, or is idle for long enough.
Result<> serve(const Options& options);

}  // namespace bindd
