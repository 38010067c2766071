// systemd writes a service's memory limits whenever it reloads. So the agent limits a service
// through systemd, by lowering the unit's MemoryMax= and MemorySwapMax=.
#pragma once

#include <cstdint>
#include <string>

#include "agent/base/result.h"

namespace bindd {

// Never raises a limit above what the unit or an admin has set. A repeat is harmless.
Result<> limit_memory_of_unit(const std::string& cgroup, int64_t bytes);
// Gives the unit its own limits again. The unit may have stopped.
void restore_memory_of_unit(const std::string& cgroup);

}  // namespace bindd
