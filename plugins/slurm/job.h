// A job's binding on this node, from prolog to epilog. All three calls run as root.
#pragma once

#include <string>

#include "agent/base/result.h"
#include "plugins/slurm/site.h"
#include "plugins/slurm/spank_api.h"

namespace bindd::slurm {

// The prolog records what only it is told.
Result<> record_job(spank_t spank, const Site& site);

// The extern step runs next, once on every node and before any other step. It is the first to have
// the job's cgroup, so it binds the job, or refuses it and has it requeued.
Result<> admit_job(spank_t spank, const Site& site);

Result<> release_job(spank_t spank, const Site& site);

// False for a request of no units, and where the agent is disabled or only observes.
bool holds_cpus(const json::object& grant);

// "node1: busy: 2 free L3 caches needed, 1 found", for the job's user.
std::string describe_failure(const Error& error);

}  // namespace bindd::slurm
