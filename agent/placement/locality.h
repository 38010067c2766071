// The memory and the devices that are near a set of CPUs.
#pragma once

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

}  // namespace bindd
