// NUMA nodes: their CPUs, sizes, kinds and distances.
#include <algorithm>
#include <climits>

#include "agent/discovery/hwloc_reader.h"

namespace bindd {
namespace {

std::string kind_of(hwloc_obj_t node) {
  const std::string_view subtype = text_or_empty(node->subtype);
  if (subtype == "MCDRAM") return "HBM";
  return std::string(subtype.empty() ? "DRAM" : subtype);
}

// From the first table of latencies, which on Linux is the firmware's.
void read_distances(hwloc_topology_t host, std::vector<MemoryNode>& nodes) {
  unsigned count = 1;
  hwloc_distances_s* table = nullptr;
  if (hwloc_distances_get_by_type(host, HWLOC_OBJ_NUMANODE, &count, &table,
                                  HWLOC_DISTANCES_KIND_MEANS_LATENCY, 0) != 0 ||
      count == 0) {
    return;
  }
  std::vector<int> rows;  // for each of `nodes`, its row in the table or -1
  rows.reserve(nodes.size());
  for (const MemoryNode& node : nodes) {
    rows.push_back(
        hwloc_distances_obj_index(table, hwloc_get_numanode_obj_by_os_index(host, node.id)));
  }
  for (size_t from = 0; from < nodes.size(); ++from) {
    if (rows[from] < 0) continue;
    for (const int to : rows) {
      const uint64_t distance = to < 0 ? INT_MAX : table->values[rows[from] * table->nbobjs + to];
      nodes[from].distances.push_back(static_cast<int>(std::min<uint64_t>(distance, INT_MAX)));
    }
  }
  hwloc_distances_release(host, table);
}

}  // namespace

std::vector<MemoryNode> read_memory(hwloc_topology_t host) {
  std::vector<MemoryNode> nodes;
  bool sizes_known = false;
  for (hwloc_obj_t node : objects_of(host, HWLOC_OBJ_NUMANODE)) {
    nodes.push_back({static_cast<int>(node->os_index), to_cpus(host, node->cpuset),
                     node->attr->numanode.local_memory, kind_of(node)});
    sizes_known |= nodes.back().bytes != 0;
  }
  for (MemoryNode& node : nodes) node.has_memory = node.bytes != 0 || !sizes_known;
  std::sort(nodes.begin(), nodes.end(), [](const auto& a, const auto& b) { return a.id < b.id; });
  read_distances(host, nodes);
  return nodes;
}

}  // namespace bindd
