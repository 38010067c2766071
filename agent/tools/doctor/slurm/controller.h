// Checks bindd's plugins in Slurm's controller. The result is the same on every host.
#pragma once

#include "agent/tools/doctor/checks.h"
#include "agent/tools/doctor/slurm/setup.h"

namespace bindd::cli {

// Returns whether the site has the select plugin. A site with neither plugin is not checked.
bool check_controller(SlurmSetup& slurm, const Config& config, Report& report);

}  // namespace bindd::cli
