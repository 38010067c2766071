// From Slurm's terms to the agent's. Nothing here calls either of them.
#pragma once

#include <string>
#include <string_view>

#include "agent/api/messages.h"
#include "agent/model/cpu_set.h"

namespace bindd::slurm {

// "0,2", as in SLURM_JOB_GPUS, is "gpu:0,gpu:2".
std::string gpu_devices(std::string_view indices);

// The CPUs of Slurm's abstract cores, which count the host's from left to right.
Result<CpuSet> cpus_of_cores(const CpuSet& cores, const HostDescription& host);

// The CPUs of `step_cores`, given that `job_cores` are `job_cpus`. It holds also where slurm.conf
// passes threads off as cores, or leaves cores out. All of `job_cpus` if the two do not match.
CpuSet cpus_of_step(const CpuSet& step_cores, const CpuSet& job_cores, const CpuSet& job_cpus,
                    const HostDescription& host);

}  // namespace bindd::slurm
