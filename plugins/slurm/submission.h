// The plugin inside sbatch, salloc and srun: it adds the options, checks them, and sends them on.
#pragma once

#include <string>
#include <string_view>

#include "agent/base/result.h"
#include "plugins/slurm/spank_api.h"

namespace bindd::slurm {

// The job's request, in the one-word form. Slurm shows it to the prolog with SPANK_ in front.
inline constexpr const char* kJobRequestVariable = "BINDD_REQUEST";
// The copy of it that the job's own environment has.
inline constexpr const char* kJobRequestCopy = "SLURM_SPANK_BINDD_REQUEST";

Result<> register_options(spank_t spank);
// Slurm calls for this once for each part of a job or a step. It fails for a malformed request,
// which rejects the submission.
Result<> submit_part(spank_t spank);

// slurmctld may have raised the job's --cpus-per-task to fit its request, which sbatch never
// learns. This gives the number to the script's steps, so that Slurm lays them out as it did the
// job.
void pass_size_to_steps(spank_t spank, int cpus_per_task);
// In srun, before it reads its environment: a step with units of its own does not take that number.
Result<> drop_inherited_size();

// What srun tells the daemons of one part of its step.
struct StepOrder {
  // In the step's daemon. The tasks do not inherit it.
  static StepOrder take(spank_t spank, int het_group);

  std::string request;
  bool overlaps = false;
  // Typed by the user, and not only implied by --hint or --ntasks-per-socket.
  bool has_cpu_bind = false;
};

}  // namespace bindd::slurm
