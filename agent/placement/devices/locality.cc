#include "agent/placement/devices/locality.h"

#include <algorithm>
#include <climits>
#include <map>
#include <tuple>

#include "agent/base/text.h"

namespace bindd {
namespace {

bool is_gpu_memory(const MemoryNode& node) { return node.kind == "GPUMemory"; }
bool serves_cpus(const MemoryNode& node) { return node.has_memory && !is_gpu_memory(node); }

// How far other CPUs and memory are from one set of CPUs. Distances compare, and no more.
class Ruler {
 public:
  using Distance = std::tuple<int, bool, bool>;

  Ruler(const Topology& topology, const CpuSet& from) : nodes_(topology.memory()), from_(from) {
    for (const Topology::Node& node : topology.nodes()) {
      if (node.letter != 'S') continue;
      const CpuSet socket = topology.cpus_of(node);
      if (socket.intersects(from)) sockets_ |= socket;
    }
    for (const MemoryNode& node : nodes_) {
      if (!node.distances.empty() && !is_gpu_memory(node) && node.cpus.intersects(from)) {
        origins_.push_back(&node);
      }
    }
  }

  Distance to(const MemoryNode& node) const { return measure(by_table(node), node.cpus); }
  Distance to(const CpuSet& cpus) const {
    int least = INT_MAX;
    for (const MemoryNode& node : nodes_) {
      if (node.cpus.intersects(cpus)) least = std::min(least, by_table(node));
    }
    return measure(cpus.intersects(from_) ? 0 : least, cpus);
  }

 private:
  int by_table(const MemoryNode& node) const {
    int least = INT_MAX;
    for (const MemoryNode* origin : origins_) {
      least = std::min(least, origin->distances[&node - nodes_.data()]);
    }
    return least;
  }
  Distance measure(int table, const CpuSet& cpus) const {
    return {table, !cpus.intersects(from_), !cpus.intersects(sockets_)};
  }

  std::span<const MemoryNode> nodes_;
  const CpuSet& from_;
  CpuSet sockets_;
  std::vector<const MemoryNode*> origins_;
};

void add_nearest_memory(const Topology& topology, const CpuSet& cpus, CpuSet& mems) {
  const auto nodes = nodes_by_distance(topology, cpus);
  const auto nearest =
      std::find_if(nodes.begin(), nodes.end(), [](auto* node) { return serves_cpus(*node); });
  if (nearest != nodes.end()) mems.insert((*nearest)->id);
}

// The DRAM node with most of the threads. One that spans other nodes is an expander, and comes
// last.
CpuSet preferred_node(const Topology& topology, const CpuSet& cpus, const CpuSet& mems) {
  std::vector<const MemoryNode*> nodes;
  for (const MemoryNode& node : topology.memory()) {
    if (mems.contains(node.id)) nodes.push_back(&node);
  }
  std::stable_sort(nodes.begin(), nodes.end(),
                   [](auto* a, auto* b) { return a->cpus.size() < b->cpus.size(); });
  CpuSet claimed;  // by smaller nodes
  CpuSet preferred;
  std::tuple<bool, int, int> best{false, -1, 0};
  for (const MemoryNode* node : nodes) {
    const bool dram = node->kind == "DRAM";
    const std::tuple merit{dram, ((node->cpus & cpus) - claimed).size(), -node->id};
    if (dram) claimed |= node->cpus;
    if (merit <= best) continue;
    best = merit;
    preferred = CpuSet::range(node->id, node->id);
  }
  return preferred;
}

bool is_hbm(const MemoryNode& node) { return node.has_memory && node.kind == "HBM"; }

// Those beside the CPUs, or else the nearest.
CpuSet hbm_nodes(const Topology& topology, const CpuSet& cpus) {
  CpuSet nodes;
  for (const MemoryNode* node : nodes_by_distance(topology, cpus)) {
    if (is_hbm(*node) && node->cpus.intersects(cpus)) nodes.insert(node->id);
  }
  for (const MemoryNode* node : nodes_by_distance(topology, cpus)) {
    if (is_hbm(*node) && nodes.empty()) nodes.insert(node->id);
  }
  return nodes;
}

// "c1:00.0" and nvidia-smi's "00000000:c1:00.0" as "0000:c1:00.0".
std::string full_pci_address(std::string address) {
  if (std::count(address.begin(), address.end(), ':') == 1) address.insert(0, "0000:");
  constexpr size_t kLength = std::string_view("0000:c1:00.0").size();
  while (address.size() > kLength && address.front() == '0') address.erase(0, 1);
  return address;
}

}  // namespace

std::vector<const MemoryNode*> nodes_by_distance(const Topology& topology, const CpuSet& cpus) {
  const Ruler ruler(topology, cpus);
  std::multimap<Ruler::Distance, const MemoryNode*> by_distance;
  for (const MemoryNode& node : topology.memory()) by_distance.emplace(ruler.to(node), &node);
  std::vector<const MemoryNode*> nodes;
  nodes.reserve(by_distance.size());
  for (const auto& [distance, node] : by_distance) nodes.push_back(node);
  return nodes;
}

bool has_hbm(const Topology& topology) { return std::ranges::any_of(topology.memory(), is_hbm); }

CpuSet memory_nodes_of(const Topology& topology, const CpuSet& cpus) {
  CpuSet mems;
  for (const MemoryNode& node : topology.memory()) {
    if (serves_cpus(node) && node.cpus.intersects(cpus)) mems.insert(node.id);
  }
  if (!mems.empty() || cpus.empty()) return mems;
  for (const MemoryNode& node : topology.memory()) {
    if (!node.has_memory && node.cpus.intersects(cpus)) {
      add_nearest_memory(topology, node.cpus & cpus, mems);
    }
  }
  if (mems.empty()) add_nearest_memory(topology, cpus, mems);
  return mems;
}

CpuSet memory_policy_nodes(const Topology& topology, const CpuSet& cpus, MemoryMode mode) {
  if (mode == MemoryMode::kNone || cpus.empty()) return {};
  if (mode == MemoryMode::kHbm) return hbm_nodes(topology, cpus);
  CpuSet mems = memory_nodes_of(topology, cpus);
  if (mode == MemoryMode::kPreferred) return preferred_node(topology, cpus, mems);
  if (mode == MemoryMode::kLocal) {
    for (const MemoryNode& node : topology.memory()) {
      if (is_gpu_memory(node) && node.has_memory) mems.insert(node.id);
    }
  }
  return mems;
}

Devices nearest_of(const Topology& topology, const CpuSet& cpus, Devices devices) {
  if (devices.size() < 2) return devices;
  const Ruler ruler(topology, cpus);
  Ruler::Distance least = ruler.to(devices.front()->cpus);
  for (const Device* device : devices) least = std::min(least, ruler.to(device->cpus));
  std::erase_if(devices, [&](const Device* device) { return ruler.to(device->cpus) != least; });
  return devices;
}

Devices find_devices(const Topology& topology, std::string_view name) {
  constexpr std::string_view kGpu = "gpu:";
  const std::string wanted = to_lower(name);
  Devices found;
  if (wanted.starts_with(kGpu)) {
    const std::string_view list = std::string_view(wanted).substr(kGpu.size());
    const Result<GpuSet> gpus = list == "all" ? topology.gpus() : GpuSet::parse(list);
    if (!gpus || gpus->last() >= topology.gpu_count()) return found;
    for (const int gpu : *gpus) found.push_back(&topology.gpu(gpu));
    return found;
  }
  const std::string address = full_pci_address(wanted);
  const auto is_wanted = [&](const std::string& known) {
    return known.size() == wanted.size() && to_lower(known) == wanted;
  };
  for (const Device& device : topology.all_devices()) {
    if (device.pci == address || std::ranges::any_of(device.names, is_wanted))
      found.push_back(&device);
  }
  return found;
}

Devices find_devices(const Topology& topology, std::span<const std::string> names) {
  Devices found;
  for (const std::string& name : names) {
    std::ranges::copy(find_devices(topology, name), std::back_inserter(found));
  }
  return found;
}

GpuSet gpu_numbers(const Topology& topology, const GpuIds& ids) {
  GpuSet gpus;
  for (int gpu = 0; gpu < topology.gpu_count() && !ids.empty(); ++gpu) {
    if (std::ranges::count(ids, topology.gpu(gpu).id()) > 0) gpus.insert(gpu);
  }
  return gpus;
}

GpuIds gpu_ids(const Topology& topology, const GpuSet& gpus) {
  GpuIds ids;
  for (const int gpu : gpus) ids.push_back(topology.gpu(gpu).id());
  return ids;
}

GpuSet gpus_named(const Topology& topology, std::string_view names) {
  GpuSet gpus;
  for (const std::string_view name : split(names, ','))
    gpus |= gpus_among(find_devices(topology, trim(name)));
  return gpus;
}

GpuSet gpus_among(const Devices& devices) {
  GpuSet gpus;
  for (const Device* device : devices) {
    if (device->gpu >= 0) gpus.insert(device->gpu);
  }
  return gpus;
}

}  // namespace bindd
