// -bgpus: which GPUs each slot gets. Its CPUs then come from the zone that is local to them.
#pragma once

#include <vector>

#include "agent/placement/attempt.h"

namespace bindd {

// `all` asks nothing of a pool that has none.
inline bool wants_gpus(const Topology& topology, const Request& request, const Scope& scope) {
  return request.gpus != 0 && (request.gpus != kAll || !gpu_pool_of(topology, scope).empty());
}

// The fewest that will do.
inline int64_t gpus_needed(const Topology& topology, const Request& request, const Scope& scope) {
  if (request.gpus != kAll) return int64_t{request.gpus} * set_count(request);
  const bool has_enough = gpu_pool_of(topology, scope).size() >= set_count(request);
  return has_enough && request.gpu_deal != GpuDeal::kAll ? set_count(request) : 1;
}

// The GPUs of each slot, from enough that are `free`. Empty if none have room for their slots under
// these terms, unless the request is soft.
std::vector<GpuSet> choose_gpus(const Occupancy& occupancy, const View& view, const Scope& scope,
                                const Terms& terms, const GpuSet& free);

// The same terms, with each slot kept to the CPUs that are local to its GPUs.
Terms near_gpus(const Topology& topology, const Terms& terms, std::span<const GpuSet> slots);

}  // namespace bindd
