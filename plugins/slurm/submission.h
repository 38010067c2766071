// The plugin inside sbatch, salloc and srun: it adds the options, checks them, and sends them on.
#pragma once

#include <string_view>

#include "agent/base/result.h"
#include "agent/model/request.h"
#include "plugins/slurm/spank_api.h"

namespace bindd::slurm {

// The job's request, in the one-word form. Slurm shows it to the prolog with SPANK_ in front.
inline constexpr const char* kJobRequestVariable = "BINDD_REQUEST";
// From srun to its step. Names that begin with SLURM_ survive --export=NONE.
inline constexpr const char* kStepRequestVariable = "SLURM_BINDD_REQUEST";
inline constexpr const char* kStepJoinsVariable = "SLURM_BINDD_JOINS";

Result<> register_options(spank_t spank);
// Fails for a malformed request, which rejects the submission.
Result<> submit_request(spank_t spank);
// Tells the step daemon what only srun knows.
Result<> describe_step(spank_t spank);

// Refuses the one field that a user may not have root pass to the agent.
Result<PartialRequest> parse_users_request(std::string_view word);

}  // namespace bindd::slurm
