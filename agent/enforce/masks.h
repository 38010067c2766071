// The masks of whole processes: setting them with a way back, and carrying them over when a grant's
// CPUs change.
#pragma once

#include <optional>
#include <vector>

#include "agent/enforce/process.h"
#include "agent/model/cpu_set.h"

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

// If `to` is as large as `from`, the CPUs that have the same ranks in `to`; else `part` itself.
CpuSet translate(const CpuSet& part, const CpuSet& from, const CpuSet& to);

// A grant's CPUs before and after, and which of them were and are to be had.
struct CpuChange {
  CpuSet from;
  CpuSet usable_before;
  CpuSet to;
  CpuSet usable_now;

  // The mask for a thread that had `mask`, in a process that was given `slot`. A thread that
  // narrowed itself stays narrow; any other gets its whole slot or grant, so that a CPU that has
  // come back is used again.
  CpuSet next_mask(const CpuSet& mask, const std::optional<CpuSet>& slot) const;
};

// The masks that the process's threads should have after the change. Call it before a cpuset is
// written, which resets them.
std::vector<ThreadMask> plan_masks(pid_t pid, const CpuChange& change,
                                   const std::optional<CpuSet>& slot);
// Goes on after a failure, and returns the first.
Result<> apply_masks(const std::vector<ThreadMask>& plan);

}  // namespace bindd
