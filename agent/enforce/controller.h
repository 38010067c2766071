// A controller holds a grant's processes to one resource of its allocation. The committer keeps a
// list of controllers, and takes every change through all of them. No controller signals a process.
#pragma once

#include <span>
#include <string>

#include "agent/base/result.h"
#include "agent/enforce/cpu_change.h"
#include "agent/model/allocation.h"
#include "agent/model/enforcement.h"
#include "agent/model/process_id.h"

namespace bindd {

// What a grant's processes are held to.
struct Confinement {
  GrantNumber grant = 0;
  CpuSet cpus;
  CpuSet mems;  // empty: all memory
  // Opaque text that is kept with the cgroup, for CpuController::find_cgroups().
  std::string note;
  // $BINDD_JOB, by which processes that outlive their parents are recognised without a cgroup.
  std::string job;
  // Only while the grant's CPUs change.
  SlotMoves moves;
  // All that the grant holds, of which each controller takes its part.
  Resources held;
  // The cgroup that has the grant's processes. Its directory is empty where they have only masks.
  CgroupRecord cgroup;
};

class Controller {
 public:
  virtual ~Controller() = default;

  // Makes the kernel agree with the confinement: before a process enters the grant, and whenever
  // the allocation or the host changes. Repeating it must be harmless. If any controller fails, all
  // are given the earlier confinement again, or remove() where there was none.
  virtual Result<> apply(const Confinement& confinement) = 0;
  // Drops all that was made for the grant. The grant may be one that apply() never saw.
  virtual void remove(GrantNumber grant) = 0;
  // Takes up a grant that an earlier agent left, from what the journal kept of it.
  virtual void recover(const Confinement& confinement, std::span<const ProcessId> processes) = 0;
};

}  // namespace bindd
