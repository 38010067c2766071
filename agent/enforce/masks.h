// The masks of whole processes: setting them with a way back, and carrying them over when a grant's
// CPUs change.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "agent/enforce/cpu_change.h"
#include "agent/enforce/watch_list.h"

namespace bindd {

struct ThreadMask {
  pid_t thread = 0;
  CpuSet cpus;
};

// Of the threads that have not exited.
std::vector<ThreadMask> masks_of(pid_t pid);
// As far as the threads still exist.
void restore_masks(const std::vector<ThreadMask>& masks);

// Binds every thread, even those started meanwhile, and reads each back. A thread that ends is no
// failure.
Result<> bind_process(pid_t pid, const CpuSet& cpus);

// The masks that the processes' threads should have after the change, given the slots in `watches`.
// Call it before a cpuset is written, which resets them.
std::vector<ThreadMask> plan_masks(std::span<const pid_t> pids, const CpuChange& change,
                                   const WatchList& watches);
// Goes on after a failure, and returns the first.
Result<> apply_masks(const std::vector<ThreadMask>& plan);
// The same, and then for the threads that were born meanwhile with a mask that was out of date.
Result<> apply_masks(std::vector<ThreadMask> plan, const CpuChange& change,
                     const std::function<std::vector<pid_t>()>& list_processes);

}  // namespace bindd
