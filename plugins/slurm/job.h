// A job's binding on this node, from prolog to epilog. All these calls run as root.
#pragma once

#include <sys/types.h>

#include "agent/base/result.h"
#include "plugins/slurm/settings.h"
#include "plugins/slurm/spank_api.h"

namespace bindd::slurm {

// The prolog is told the job's request, and the extern step has its cores and its cgroup. Both run
// once on every node before any other step, in an order that PrologFlags=RunInJob turns round. Each
// records what it knows, and the second binds the job or has it sent back.
Result<> enter_prolog(spank_t spank, const Settings& settings);
Result<> enter_extern_step(spank_t spank, const Settings& settings, pid_t daemon);

Result<> enter_epilog(spank_t spank, const Settings& settings);

// With RunInJob, Slurm 24.11 calls no plugin's prolog or epilog at all. The job's first step here
// and the end of its extern step then stand in for them. Otherwise these two do nothing.
Result<> stand_in_for_prolog(spank_t spank, const Settings& settings);
Result<> stand_in_for_epilog(spank_t spank, const Settings& settings);

}  // namespace bindd::slurm
