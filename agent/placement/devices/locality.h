// The memory and the devices that are near a set of CPUs.
#pragma once

#include <string_view>
#include <vector>

#include "agent/model/allocation.h"
#include "agent/model/cpu_set.h"
#include "agent/model/request.h"
#include "agent/model/topology.h"

namespace bindd {

// In -bnear. Where nobody replaced it, it asks nothing.
inline constexpr std::string_view kSchedulersGpus = "auto";

bool has_hbm(const Topology& topology);

// A grant's `mems`.
CpuSet memory_nodes_of(const Topology& topology, const CpuSet& cpus);

// The nodes that -bmem names for these CPUs: those to prefer, those to interleave over, or those to
// confine the job to. Empty for `none`.
CpuSet memory_policy_nodes(const Topology& topology, const CpuSet& cpus, MemoryMode mode);

using Devices = std::vector<const Device*>;

// Those of `devices` that are nearest to `cpus`.
Devices nearest_of(const Topology& topology, const CpuSet& cpus, Devices devices);

// By PCI address, by any name that hwloc knows, as gpu:K, gpu:0-3 or gpu:all; in any case. A card's
// address means all its partitions. Empty unless the host has all that it names.
Devices find_devices(const Topology& topology, std::string_view name);
// Of several names in turn.
Devices find_devices(const Topology& topology, std::span<const std::string> names);
// The numbers of those that are GPUs.
GpuSet gpus_among(const Devices& devices);
// The GPUs among a list of names, such as "gpu:0,0000:c1:00.0".
GpuSet gpus_named(const Topology& topology, std::string_view names);
// Those that the host has lost are left out.
GpuSet gpu_numbers(const Topology& topology, const GpuIds& ids);
GpuIds gpu_ids(const Topology& topology, const GpuSet& gpus);

// The host's NUMA nodes, the nearest to `cpus` first: by the table of distances, and where that
// does not decide, those that have some of the CPUs, then those on the same socket.
std::vector<const MemoryNode*> nodes_by_distance(const Topology& topology, const CpuSet& cpus);

}  // namespace bindd
