// A controller holds a grant's processes to one resource of its allocation. The committer keeps a
// list of controllers, and takes every change through all of them. No controller signals a process.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "agent/base/result.h"
#include "agent/enforce/cpu_change.h"
#include "agent/model/allocation.h"
#include "agent/model/enforcement.h"
#include "agent/model/process_id.h"

namespace bindd {

// The CPUs of a top-level binding that only the binding and its descendants may run on.
struct Shield {
  GrantNumber grant = 0;
  CpuSet cpus;
  bool is_up = false;  // a job that is suspended or has ended keeps nobody off
};

// What a grant's processes are held to.
struct Confinement {
  GrantNumber grant = 0;
  CpuSet cpus;
  CpuSet mems;  // empty: all memory
  // Opaque text that is kept with the cgroup, for CpuController::find_cgroups().
  std::string note;
  // The job's $BINDD_JOB. Without a cgroup, orphaned processes are recognised by this value.
  std::string job;
  // This is set only while the grant's CPUs change.
  SlotMoves moves;
  // Everything that the grant holds. Each controller enforces its own part.
  Resources held;
  // The cgroup of the grant's processes. The directory is empty if the processes have only masks.
  CgroupRecord cgroup;
  std::optional<Shield> shield;
  // The GPUs that the processes may not open. It is unset if the agent leaves devices alone.
  std::optional<GpuIds> denied_gpus;
  // When the grant was made, in milliseconds since the boot.
  int64_t since = 0;
};

struct Presence;

class Controller {
 public:
  virtual ~Controller() = default;

  // Makes the kernel agree with the confinement. It is called before a process enters the grant,
  // and whenever the allocation or the host changes, so a repeat must be harmless. If one
  // controller fails, all get the earlier confinement again, or remove() if there was none.
  virtual Result<> apply(const Confinement& confinement) = 0;
  // Removes whatever the controller made for the grant, even if apply() never saw that grant.
  virtual void remove(GrantNumber grant) = 0;
  // Takes over a grant that an earlier agent left, using the journal's record of the grant.
  virtual void recover(const Confinement& confinement, std::span<const ProcessId> processes) = 0;
  // Processes have entered or left the grant's cgroup. On v1 another hierarchy must follow them.
  virtual void follow_processes(GrantNumber /*grant*/) {}
  // Adds what the controller has achieved for the grant, for the journal and for answers.
  virtual void report(GrantNumber /*grant*/, Presence& /*presence*/) const {}
};

}  // namespace bindd
