// From a job's count of CPUs to the requests that it makes of one host or of several.
#pragma once

#include <memory>
#include <optional>

#include "agent/api/messages.h"
#include "agent/base/result.h"
#include "agent/ledger/holding.h"
#include "agent/placement/occupancy.h"

namespace bindd {

struct Demand {
  // A job that is larger than a host takes this many idle ones, asking each for `whole`,
  int whole_hosts = 0;
  std::shared_ptr<const Spec> whole;
  // and puts what is left on the first other host that fits.
  std::shared_ptr<const Spec> rest;  // may be null
  CpuSet rest_when_idle;             // what an idle host grants for it
};

// What a trace's CPUs are. Without a value they are threads to a request for threads, else cores.
using CountedUnit = std::optional<CpuUnit>;

// The job is one slot, unless `text` gives -bamount or -slots to divide it by. With no `cpus`, they
// are its size. It is an error if the job cannot run on idle hosts.
Result<Demand> make_demand(const Occupancy& idle, const PartialRequest& text, int cpus,
                           CountedUnit counted);

}  // namespace bindd
