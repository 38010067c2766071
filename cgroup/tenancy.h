// Whether a process may be taken out of the cgroup that it is in.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "cgroup/restrictions.h"

namespace bindd {

// How the name of a grant's cgroup begins.
inline constexpr std::string_view kGrantPrefix = "grant-";

// Who tracks jobs by a cgroup of this name ("Slurm", "a container runtime"), if anybody does.
std::optional<std::string_view> manager_of(std::string_view name);

// Fails, with the reason, if a process in `directory` must stay there and not move below `root`.
// Otherwise it gives the limits that the process's new cgroup must have. Nobody leaves a
// scheduler's or a container's cgroup, or a restriction that cannot go along. An unprivileged
// caller leaves only cgroups that are above `root` anyway, the agent's own, and on v2 a login's.
Result<CarriedLimits> may_leave(const Hierarchy& hierarchy, const std::string& directory,
                                const std::string& root, bool privileged);

}  // namespace bindd
