// Whether a process may be taken out of the cgroup that it is in.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "agent/enforce/hierarchy.h"

namespace bindd {

// How the name of a grant's cgroup begins.
inline constexpr std::string_view kGrantPrefix = "grant-";

// Who tracks jobs by a cgroup of this name ("Slurm", "a container runtime"), if anybody does.
std::optional<std::string_view> manager_of(std::string_view name);

// Limits that an unprivileged user's process takes along into its new cgroup.
struct CarriedLimits {
  CpuSet mems;            // empty: none
  std::string max_tasks;  // as in pids.max; empty: none
};

// Fails, with the reason, if a process in `directory` must stay there and not move below `root`.
// Nobody leaves a scheduler's or a container's cgroup. An unprivileged caller leaves only cgroups
// that are above `root` anyway, the agent's own, and on v2 a login's that limits nothing but tasks.
Result<CarriedLimits> may_leave(const Hierarchy& hierarchy, const std::string& directory,
                                const std::string& root, bool privileged);

}  // namespace bindd
