// -cores share and -cores 1/N: a part of the pool, whose size only the agent knows.
#pragma once

#include "agent/placement/attempt.h"

namespace bindd {

// Like search(), for a request that asks for such a part. The decision already has its GPUs.
void search_in_share(const Occupancy& occupancy, const View& view, const Scope& scope,
                     const Terms& terms, Decision& decision);

// The smallest share of cores that one of `gpus` has.
int least_share(const Occupancy& occupancy, const Request& request, const Scope& scope,
                const GpuSet& gpus);

}  // namespace bindd
