// The kernel's lists of CPUs, as they are now.
#pragma once

#include <string>

#include "agent/base/result.h"
#include "agent/model/cpu_set.h"

namespace bindd {

CpuSet online_cpus();
// The CPUs that isolcpus= took from the kernel's scheduler.
CpuSet isolated_cpus();

// Reads a file that holds one list of CPUs or memory nodes.
Result<CpuSet> read_list(const std::string& path);

}  // namespace bindd
