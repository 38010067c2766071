// Slurm names a job's GPUs by their index on the node, and the agent counts cards in PCI order.
// bnear=auto is right only where the two agree.
#pragma once

#include "agent/api/answers.h"
#include "agent/tools/doctor/report.h"
#include "agent/tools/doctor/slurm/setup.h"

namespace bindd::cli {

void check_gpus(const SlurmSetup& slurm, const HostDescription& host, Report& report);

}  // namespace bindd::cli
