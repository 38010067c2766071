// Reads a loaded hwloc topology into plain data.
#pragma once

#include <hwloc.h>

#include <memory>
#include <string_view>
#include <vector>

#include "agent/model/topology.h"

namespace bindd {

// With `is_this_host`, the kernel is asked for the facts that hwloc lacks.
Result<std::shared_ptr<const Topology>> read_topology(hwloc_topology_t host,
                                                      bool is_this_host = false);

// read_topology() calls these three functions.
CpuSet read_efficiency_cpus(hwloc_topology_t host);
std::vector<MemoryNode> read_memory(hwloc_topology_t host);
std::vector<Device> read_devices(hwloc_topology_t host, bool is_this_host);

// The CPUs of `set` that the host has.
CpuSet to_cpus(hwloc_topology_t host, hwloc_const_cpuset_t set);
// The objects come in logical order.
std::vector<hwloc_obj_t> objects_of(hwloc_topology_t host, hwloc_obj_type_t type);
inline std::string_view text_or_empty(const char* text) { return text == nullptr ? "" : text; }

}  // namespace bindd
