// -bgpus: which GPUs each slot gets. The slot's CPUs then come from the zone near those GPUs.
#pragma once

#include <vector>

#include "agent/placement/attempt.h"

namespace bindd {

// `-bgpus all` asks for nothing if the pool has no GPU.
inline bool wants_gpus(const Topology& topology, const Request& request, const Scope& scope) {
  return request.gpus != 0 && (request.gpus != kAll || !gpu_pool_of(topology, scope).empty());
}

// Whether the request may leave some free GPUs, so that it matters which ones it takes.
inline bool chooses_gpus(const Request& request) {
  return request.gpus != 0 && (request.gpus != kAll || request.gpu_deal == GpuDeal::kEach);
}

// The fewest GPUs that satisfy the request.
inline int64_t gpus_needed(const Topology& topology, const Request& request, const Scope& scope) {
  if (request.gpus != kAll) return int64_t{request.gpus} * set_count(request);
  const bool has_enough = gpu_pool_of(topology, scope).size() >= set_count(request);
  return has_enough && request.gpu_deal != GpuDeal::kAll ? set_count(request) : 1;
}

// Chooses each slot's GPUs from `free`, which must have enough. The result is empty if no choice
// has room for the slots' CPUs under these terms, unless the request is soft.
std::vector<GpuSet> choose_gpus(const Occupancy& occupancy, const View& view, const Scope& scope,
                                const Terms& terms, const GpuSet& free);

// A copy of `terms` that keeps each slot to the CPUs that are local to its GPUs.
Terms near_gpus(const Topology& topology, const Terms& terms, std::span<const GpuSet> slots);

}  // namespace bindd
