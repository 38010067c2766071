// Slurm's abstract core numbers, which count from the left and are not the kernel's.
#pragma once

#include <vector>

#include "agent/api/answers.h"
#include "agent/tools/doctor/slurm/setup.h"

namespace bindd::cli {

// Whether Slurm leaves this host's efficiency cores out, as it does from 23.02 unless told not to.
bool ignores_efficiency_cores(const SlurmSetup& slurm, const HostDescription& host);
CpuSet efficiency_cpus_of(const HostDescription& host);
// The CPUs of each of Slurm's cores; none if its node has another shape than the host.
std::vector<CpuSet> cpus_of_slurms_cores(const SlurmSetup& slurm, const HostDescription& host);

}  // namespace bindd::cli
