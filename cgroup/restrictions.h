// What a cgroup keeps its processes from, which a move to another cgroup would lift.
#pragma once

#include <cstdint>
#include <string>

#include "agent/enforce/hierarchy.h"

namespace bindd {

// The restrictions that a grant's cgroup can have too, so that they go along with a process.
struct CarriedLimits {
  static constexpr int64_t kNoLimit = INT64_MAX;

  CpuSet mems;  // empty: all memory
  int64_t max_tasks = kNoLimit;

  bool is_as_strict_as(const CarriedLimits& other) const {
    return max_tasks <= other.max_tasks &&
           (other.mems.empty() || (!mems.empty() && other.mems.contains(mems)));
  }
};

// The limits that hold in `directory`, except those that also hold below `root`.
CarriedLimits carried_limits(const Hierarchy& hierarchy, const std::string& directory,
                             const std::string& root);

// `-bmem local` rewrites a grant's NUMA nodes whenever its CPUs change. So a label keeps the nodes
// that the processes were limited to before they entered the grant. An empty set is no limit.
CpuSet mems_limit_of(const std::string& directory);
// Call this before a process with this limit enters. Returns false if the label cannot be written.
bool keep_mems_limit(const Hierarchy& hierarchy, const std::string& directory, const CpuSet& limit);
// The nodes of `mems` that the limit allows. If it allows none of them, the limit's own nodes.
CpuSet within_mems_limit(const std::string& directory, const CpuSet& mems);

// Both fail, with the reason, if there is a restriction that cannot go along, or if the agent
// cannot tell. The first reads one cgroup's own files. The second compares the BPF programs that
// are in force in two cgroups of v2: systemd's DevicePolicy= and IPAddressDeny= are such programs.
Result<> check_no_limit(const Hierarchy& hierarchy, const std::string& directory);
Result<> check_no_program_lost(const std::string& from, const std::string& to);

}  // namespace bindd
