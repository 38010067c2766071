// The devices that each slot of a grant is to use.
#pragma once

#include <span>
#include <vector>

#include "agent/placement/devices/locality.h"

namespace bindd {

// The GPUs that -bnear names for one of `slots` slots.
GpuSet gpus_named_for(const Topology& topology, const Request& request, int slot, int slots);

struct SlotPlace {
  CpuSet cpus;
  GpuSet gpus;

  bool operator==(const SlotPlace&) const = default;
};

// Chooses the best of `adapters` for each slot. An Ethernet adapter is skipped if another kind is
// as fast. A slot prefers the nearest adapters by NUMA node, then the fastest, then the closest to
// its GPUs. Slots that are left with the same adapters take turns.
std::vector<Devices> deal_adapters(const Topology& topology, const Devices& adapters,
                                   std::span<const SlotPlace> slots);

}  // namespace bindd
