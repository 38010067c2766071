// One thread's CPU mask, on a host of any size. Thread 0 is the calling thread.
#pragma once

#include <sys/types.h>

#include "agent/base/result.h"
#include "agent/model/cpu_set.h"

namespace bindd {

// These functions return kNotFound for a thread that has ended.
Result<CpuSet> affinity_of(pid_t thread);
// The kernel silently drops CPUs that are offline or outside the thread's cpuset.
Result<> set_affinity(pid_t thread, const CpuSet& cpus);

// Sets the mask and reads it back. Fails unless the thread got exactly the online CPUs of `cpus`.
Result<> bind_thread(pid_t thread, const CpuSet& cpus);

}  // namespace bindd
