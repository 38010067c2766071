// On cgroup v2, systemd writes a unit's cpuset whenever it reloads or the unit changes. So the
// agent confines a service or a scope in place through systemd, by setting the unit's AllowedCPUs=.
#pragma once

#include <string>

#include "agent/base/result.h"
#include "agent/model/enforcement.h"

namespace bindd {

// Whether `directory` is a service or a scope of the system's systemd, whose tree is at `top`.
bool is_system_unit(const std::string& directory, const std::string& top);
inline bool is_system_service(const std::string& directory, const std::string& top) {
  return directory.ends_with(".service") && is_system_unit(directory, top);
}

// The unit's own AllowedCPUs=, which is empty for most services.
Result<CpuSet> cpus_of_unit(const std::string& directory);
// `before` is what the agent set last.
Result<> set_cpus_of_unit(const CgroupRecord& cgroup, const CpuSet& before, const CpuSet& cpus);
// Gives the unit its own setting again. The unit may have stopped.
void restore_cpus_of_unit(const CgroupRecord& cgroup);

}  // namespace bindd
