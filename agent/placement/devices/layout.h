// The devices that each slot of a grant is to use.
#pragma once

#include <span>
#include <vector>

#include "agent/placement/devices/locality.h"

namespace bindd {

// The GPUs that -bnear names for one of `slots` slots.
GpuSet gpus_named_for(const Topology& topology, const Request& request, int slot, int slots);

// Of one kind ("gpu", "nic" or "infiniband"), or with none, the network adapters of both.
Devices devices_of_kind(const Topology& topology, std::string_view kind = {});

struct SlotPlace {
  CpuSet cpus;
  GpuSet gpus;

  bool operator==(const SlotPlace&) const = default;
};

// For each slot, the best of `adapters`: the nearest by NUMA node, of those the fastest kind, and
// of those the closest to its GPUs. Slots that are left with the same ones take turns.
std::vector<Devices> deal_adapters(const Topology& topology, const Devices& adapters,
                                   std::span<const SlotPlace> slots);

}  // namespace bindd
