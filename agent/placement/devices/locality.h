// The memory and the devices that are near a set of CPUs.
#pragma once

#include <string_view>
#include <vector>

#include "agent/model/allocation.h"
#include "agent/model/cpu_set.h"
#include "agent/model/request.h"
#include "agent/model/topology.h"

namespace bindd {

// This word in -bnear stands for the scheduler's GPUs. If there are none, it has no effect.
inline constexpr std::string_view kSchedulersGpus = "auto";

bool has_hbm(const Topology& topology);

// The `mems` of a grant that has these CPUs.
CpuSet memory_nodes_of(const Topology& topology, const CpuSet& cpus);

// The memory nodes that -bmem means for these CPUs. The job prefers them, interleaves over them, or
// is confined to them. The set is empty for `none`.
CpuSet memory_policy_nodes(const Topology& topology, const CpuSet& cpus, MemoryMode mode);

using Devices = std::vector<const Device*>;

// The members of `devices` that are nearest to `cpus`.
Devices nearest_of(const Topology& topology, const CpuSet& cpus, Devices devices);

// `name` is a PCI address, a name that hwloc knows, gpu:K, gpu:0-3 or gpu:all, in any case. A
// card's address means all its partitions. The result is empty if the host lacks any named device.
Devices find_devices(const Topology& topology, std::string_view name);
// Finds the devices of each name in turn.
Devices find_devices(const Topology& topology, std::span<const std::string> names);
// The numbers of the GPUs among `devices`.
GpuSet gpus_among(const Devices& devices);
// The GPUs among a list of names, such as "gpu:0,0000:c1:00.0".
GpuSet gpus_named(const Topology& topology, std::string_view names);
// GPUs that the host has lost are left out.
GpuSet gpu_numbers(const Topology& topology, const GpuIds& ids);
GpuIds gpu_ids(const Topology& topology, const GpuSet& gpus);

// The host's NUMA nodes, the nearest to `cpus` first, by the table of distances. In a tie, a node
// that has some of the CPUs comes first, and then a node on the same socket.
std::vector<const MemoryNode*> nodes_by_distance(const Topology& topology, const CpuSet& cpus);

}  // namespace bindd
