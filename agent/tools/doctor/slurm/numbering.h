// Slurm's own numbers for a node's cores and GPUs, which are not the kernel's.
#pragma once

#include <vector>

#include "agent/tools/doctor/checks.h"
#include "agent/tools/doctor/slurm/setup.h"

namespace bindd::cli {

// The CPUs of each of Slurm's cores. Empty if Slurm's node has another shape than the host.
std::vector<CpuSet> cpus_of_slurms_cores(const SlurmSetup& slurm, const HostDescription& host);
// What Slurm may give out on this node, with a fix if Slurm and the agent withhold different cores.
SchedulerCount slurms_count(SlurmSetup& slurm, const CheckContext& context, Report& report);
// Slurm names a job's GPUs by their index on the node, and the agent counts cards in PCI order.
// bnear=auto is right only where the two orders agree.
void check_gpus(const SlurmSetup& slurm, const HostDescription& host, Report& report);

}  // namespace bindd::cli
