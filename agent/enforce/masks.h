// Sets and restores the masks of whole processes, and carries them over when a grant's CPUs change.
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

// The masks of the process's threads that have not exited.
std::vector<ThreadMask> masks_of(pid_t pid);
// Threads that have ended are skipped.
void restore_masks(const std::vector<ThreadMask>& masks);

// Binds every thread, even a thread that starts meanwhile, and reads each mask back. A thread that
// ends meanwhile is not a failure.
Result<> bind_process(pid_t pid, const CpuSet& cpus);

// The masks that the processes' threads should have after the change, given the slots in `watches`.
// Call this before a cpuset is written, because the write resets the masks.
std::vector<ThreadMask> plan_masks(std::span<const pid_t> pids, const CpuChange& change,
                                   const WatchList& watches);
// Continues after a failure, and returns the first failure.
Result<> apply_masks(const std::vector<ThreadMask>& plan);
// Also corrects the threads that were born meanwhile and inherited an outdated mask.
Result<> apply_masks(std::vector<ThreadMask> plan, const CpuChange& change,
                     const std::function<std::vector<pid_t>()>& list_processes);

}  // namespace bindd
