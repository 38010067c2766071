// Turns a job's count of CPUs into its requests to one or more hosts.
#pragma once

#include <memory>
#include <optional>

#include "agent/api/messages.h"
#include "agent/base/result.h"
#include "agent/ledger/holding.h"
#include "agent/placement/occupancy.h"

namespace bindd {

struct SimulatedDemand {
  // A job that is larger than a host takes this many idle hosts, and asks each for `whole`.
  int whole_hosts = 0;
  std::shared_ptr<const Spec> whole;
  // The remainder of the job goes to the first other host that fits.
  std::shared_ptr<const Spec> rest;  // may be null
  CpuSet rest_when_idle;             // what an idle host grants for `rest`
};

// What a trace counts as a CPU. By default, that is a thread for a request of threads, else a core.
using CountedUnit = std::optional<CpuUnit>;

// The job is one slot, unless `text` gives -bamount or -slots to divide it by. If `cpus` is 0,
// those options give the job's size. Fails if the job cannot run on idle hosts.
Result<SimulatedDemand> make_demand(const Occupancy& idle, const PartialRequest& text, int cpus,
                                    CountedUnit counted);

}  // namespace bindd
