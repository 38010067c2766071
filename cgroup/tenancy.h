// Whether a process may be taken out of the cgroup that it is in.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "cgroup/restrictions.h"

namespace bindd {

inline constexpr std::string_view kGrantPrefix = "grant-";
inline constexpr std::string_view kShieldPrefix = "shield-";

inline constexpr std::string_view kContainerRuntime = "a container runtime";

// The program that tracks jobs by a cgroup of this name, such as "Slurm", if there is one.
std::optional<std::string_view> manager_of(std::string_view name);
bool is_schedulers_cgroup(std::string_view name);

// Fails, with the reason, if a process in `directory` must not move below `root`. Otherwise returns
// the limits that the process's new cgroup must have. No process may leave a scheduler's or a
// container's cgroup, or escape a restriction that cannot be carried along. An unprivileged caller
// may leave only an ancestor of `root`, a cgroup of the agent's, or on v2 a login's cgroup.
// No process may leave a service either, except a scheduler's job, which its daemon has started.
Result<CarriedLimits> may_leave(const Hierarchy& hierarchy, const std::string& directory,
                                const std::string& root, bool privileged,
                                bool for_scheduler = false);

}  // namespace bindd
