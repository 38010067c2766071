// A partition is a cpuset of cgroup v2 whose CPUs the kernel takes from every other cgroup. These
// are the kernel's *remote* partitions, which may lie at any depth: each ancestor only passes the
// CPUs down, in cpuset.cpus.exclusive. Labels mark the way, so nothing here needs the journal.
#pragma once

#include <string>
#include <vector>

#include "agent/enforce/hierarchy.h"

namespace bindd {

struct Partition {
  std::string directory;
  CpuSet cpus;
  std::string state;  // as in cpuset.cpus.partition, with the reason if it is invalid

  bool is_valid() const { return state == "root"; }
};

// Fails unless this host can have partitions below `directory`.
Result<> check_has_partitions(const Hierarchy& hierarchy, const std::string& directory);
// Whether make_partition() has marked the cgroup, even if the kernel has invalidated it since.
bool is_partition(const std::string& directory);
// The cgroup must have `cpus` already. A repeat mends an invalid partition, and is otherwise
// harmless. A failure leaves a plain cgroup.
Result<> make_partition(const Hierarchy& hierarchy, const std::string& directory,
                        const CpuSet& cpus);
// Gives the CPUs back to the host. The cgroup may have been removed.
void dissolve_partition(const Hierarchy& hierarchy, const std::string& directory);
// Removes from each ancestor the exclusive CPUs that no partition below it has any more.
void trim_ancestors(const Hierarchy& hierarchy);
// The partitions that any agent on this host has made.
std::vector<Partition> find_partitions(const Hierarchy& hierarchy);

}  // namespace bindd
