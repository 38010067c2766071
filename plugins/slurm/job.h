// A job's binding on this node, from prolog to epilog. All these calls run as root.
#pragma once

#include <sys/types.h>

#include "agent/base/result.h"
#include "plugins/slurm/settings.h"
#include "plugins/slurm/spank_api.h"

namespace bindd::slurm {

// The prolog knows the job's request, and the extern step knows the job's cores and cgroup. Both
// run once on every node before any other step, and PrologFlags=RunInJob reverses their order. Each
// records what it knows, and whichever runs second binds the job or has it requeued.
Result<> enter_prolog(spank_t spank, const Settings& settings);
Result<> enter_extern_step(spank_t spank, const Settings& settings, pid_t daemon);

Result<> enter_epilog(spank_t spank, const Settings& settings);

// With RunInJob, Slurm 24.11 calls no plugin's prolog or epilog. The job's first step on this node
// and the end of its extern step then replace them. Otherwise these two functions do nothing.
Result<> stand_in_for_prolog(spank_t spank, const Settings& settings);
Result<> stand_in_for_epilog(spank_t spank, const Settings& settings);

}  // namespace bindd::slurm
