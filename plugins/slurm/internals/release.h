// Any release of Slurm, even one that changes only the last number, may change the structures
// inside slurmctld. These functions use none of those structures.
#pragma once

#include <cstdint>
#include <string>

namespace bindd::slurm {

// The SLURM_VERSION_NUMBER of the program that loaded this plugin, or 0 if that is not known.
std::uint32_t running_slurm_version();

bool is_built_for_this_slurm();

// For the log: "built for Slurm 24.11.5, but this is Slurm 24.11.6".
std::string describe_other_slurm();

}  // namespace bindd::slurm
