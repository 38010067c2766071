// How a grant's processes are kept on its CPUs.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "agent/base/enum_names.h"
#include "agent/model/cpu_set.h"
#include "agent/model/process_id.h"

namespace bindd {

using GrantNumber = uint64_t;

// From the weakest to the strongest.
enum class Enforcement { kNone, kAffinity, kCgroup };
constexpr auto names_of(Enforcement) {
  return std::to_array<std::string_view>({"none", "affinity", "cgroup"});
}

// What keeps a grant's processes from the GPUs of other jobs.
enum class GpuEnforcement { kNone, kVariable, kScheduler, kCgroup };
constexpr auto names_of(GpuEnforcement) {
  return std::to_array<std::string_view>({"none", "variable", "scheduler", "cgroup"});
}

// The cpuset that confines a grant.
struct CgroupRecord {
  std::string directory;  // empty if there is none
  bool in_place = false;  // The agent did not make this cgroup.
  CpuSet original_cpus;   // the CPUs that an in-place cgroup had before
  // The cgroup of the systemd service that is bound as a whole, if any. On v2 it is `directory`.
  // On v1 it lies in systemd's own hierarchy, and its processes are moved to `directory`.
  std::string service;

  bool operator==(const CgroupRecord&) const = default;
};

// Where a process was before it bound itself, so that it can go back.
struct Origin {
  std::optional<ProcessId> process;
  CpuSet mask;  // empty if the process had all the CPUs of `grant`
  std::string cgroup;
  GrantNumber grant = 0;  // the binding that it ran in, if any
};

}  // namespace bindd
