// Translates Slurm's terms into the agent's. Nothing here calls Slurm or the agent.
#pragma once

#include <string>
#include <string_view>

#include "agent/api/messages.h"
#include "agent/model/cpu_set.h"

namespace bindd::slurm {

// "0,2", as in SLURM_JOB_GPUS, is "gpu:0,gpu:2".
std::string gpu_devices(std::string_view indices);

// The CPUs of Slurm's abstract cores, which number the host's cores from left to right.
Result<CpuSet> cpus_of_cores(const CpuSet& cores, const HostDescription& host);

// The CPUs of `step_cores`, given that `job_cores` are `job_cpus`. This works even where slurm.conf
// calls threads cores, or leaves cores out. If the job's two sets do not match, it returns
// `job_cpus`.
CpuSet cpus_of_step(const CpuSet& step_cores, const CpuSet& job_cores, const CpuSet& job_cpus,
                    const HostDescription& host);

}  // namespace bindd::slurm
