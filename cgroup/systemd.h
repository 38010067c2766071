// The agent's few requests to systemd, over the system bus. Each request blocks.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <string>

#include "agent/base/result.h"
#include "agent/model/cpu_set.h"

namespace bindd {

bool booted_with_systemd();
// Whether systemd is stopping the agent only to start it again.
bool is_own_unit_restarting();

// Starts a transient scope around `pid`, with the cpuset and pids controllers delegated to it, and
// waits until the scope runs. Returns kBusy if a unit of that name exists.
Result<> start_delegated_scope(const std::string& name, const std::string& slice, pid_t pid);

std::string unit_of(const std::string& cgroup);
// The section of a unit file that holds the settings of this service or scope.
inline const char* section_of(const std::string& unit) {
  return unit.ends_with(".scope") ? "Scope" : "Service";
}

Result<CpuSet> allowed_cpus_of(const std::string& unit);
// The setting lasts until the next boot. An empty set removes the unit's limit.
Result<> set_allowed_cpus(const std::string& unit, const CpuSet& cpus);
// These serve properties such as MemoryMax, for which UINT64_MAX means no limit.
Result<uint64_t> limit_of_unit(const std::string& unit, const char* property);
Result<> set_limit_of_unit(const std::string& unit, const char* property, uint64_t limit);

// The file in which systemd keeps one of these settings.
inline std::string runtime_drop_in_of(const std::string& unit, const char* property) {
  return "/run/systemd/system.control/" + unit + ".d/50-" + property + ".conf";
}
// Empties such a drop-in, which would otherwise overrule later edits of the unit.
void blank_runtime_drop_in(const std::string& unit, const char* property);

// systemctl daemon-reload, with the new cgroup settings applied to the services that run.
Result<> reload_systemd();

}  // namespace bindd
