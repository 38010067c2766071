// bindd's plugins in Slurm's controller. The checks say the same on every host of the cluster.
#pragma once

#include "agent/tools/doctor/checks.h"
#include "agent/tools/doctor/slurm/setup.h"

namespace bindd::cli {

// Gives whether the site has the select plugin. A site that has neither plugin is not checked.
bool check_controller(SlurmSetup& slurm, const Config& config, Report& report);

}  // namespace bindd::cli
