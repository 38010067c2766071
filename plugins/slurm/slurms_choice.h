// Whether Slurm picks CPUs on this node, and which. The evidence is what the step daemon has done
// and loaded, which cannot disagree with the configuration in force as a file can.
#pragma once

#include <optional>
#include <string>

#include "agent/base/result.h"
#include "agent/client/client.h"
#include "agent/model/cpu_set.h"
#include "plugins/slurm/spank_api.h"

namespace bindd::slurm {

enum class Scope { kJob, kStep };

// The abstract cores that Slurm counted on this node.
CpuSet counted_cores(spank_t spank, Scope scope);

// The job's cgroup v2 directory; empty on cgroup v1 or without proctrack/cgroup.
std::string job_cgroup_directory(spank_t spank);

// The CPUs that Slurm picked, or nothing if it only counts. Valid once the step's cgroups are set
// up, and for a job only before the agent confines it.
Result<std::optional<CpuSet>> slurms_choice(spank_t spank, Scope scope, Client& agent);

}  // namespace bindd::slurm
