// Protects the reserved CPUs without the agent's help, when a job runs unbound.
#pragma once

#include <sys/types.h>

#include "agent/model/cpu_set.h"

namespace bindd {

// Takes the cores that `reserved` touches out of the mask of each thread of a process. Process 0 is
// the caller. A thread whose cpuset has no other CPUs stays where it is.
void keep_off_cores(pid_t pid, const CpuSet& reserved);

}  // namespace bindd
