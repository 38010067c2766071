// The memory and the devices that are near a set of CPUs.
#pragma once

#include <string_view>
#include <vector>

#include "agent/model/cpu_set.h"
#include "agent/model/request.h"
#include "agent/model/topology.h"

namespace bindd {

// A grant's `mems`.
CpuSet memory_nodes_of(const Topology& topology, const CpuSet& cpus);

// The nodes that -bmem names for these CPUs: one to prefer, those to interleave over, or those to
// fence the job to. Empty for `none`.
CpuSet memory_policy_nodes(const Topology& topology, const CpuSet& cpus, MemoryMode mode);

// Of each kind of device, those nearest to `cpus`.
std::vector<const Device*> nearest_devices(const Topology& topology, const CpuSet& cpus);

// By PCI address, by any name that hwloc knows, or as gpu:K; in any case. Null if there is none.
const Device* find_device(const Topology& topology, std::string_view name);

// The host's NUMA nodes, the nearest to `cpus` first: by the table of distances, and where that
// does not decide, those that have some of the CPUs, then those on the same socket.
std::vector<const MemoryNode*> nodes_by_distance(const Topology& topology, const CpuSet& cpus);

}  // namespace bindd
