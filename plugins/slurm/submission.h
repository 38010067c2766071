// The plugin inside sbatch, salloc and srun, which adds, checks and sends bindd's options.
#pragma once

#include <string>
#include <string_view>

#include "agent/base/result.h"
#include "plugins/slurm/spank_api.h"

namespace bindd::slurm {

// The job's request, in the one-word form. Slurm shows it to the prolog with SPANK_ in front.
inline constexpr const char* kJobRequestVariable = "BINDD_REQUEST";
// The copy of that variable in the job's own environment.
inline constexpr const char* kJobRequestCopy = "SLURM_SPANK_BINDD_REQUEST";

Result<> register_options(spank_t spank);
// Slurm calls this once for each part of a job or a step. A malformed request is an error, which
// rejects the submission.
Result<> submit_part(spank_t spank);

// slurmctld may have raised the job's --cpus-per-task to fit its request, but sbatch never learns
// that. This passes the number to the script's steps, so that Slurm lays them out like the job.
void pass_size_to_steps(spank_t spank, int cpus_per_task);
// Runs before srun reads its environment. A step with its own units must not inherit that size.
Result<> drop_inherited_size();

// What srun tells the daemons of one part of its step.
struct StepOrder {
  // Reads the order in the step's daemon, and removes it so that the tasks do not inherit it.
  static StepOrder take(spank_t spank, int het_group);

  std::string request;
  bool overlaps = false;
  // True if the user typed --cpu-bind, and not if --hint or --ntasks-per-socket only implies it.
  bool has_cpu_bind = false;
};

}  // namespace bindd::slurm
