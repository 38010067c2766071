#include "agent/placement/devices/layout.h"

#include <algorithm>
#include <map>
#include <tuple>

namespace bindd {
namespace {

CpuSet whole_nodes(std::span<const CpuSet> numa_nodes, CpuSet cpus) {
  for (const CpuSet& node : numa_nodes) {
    if (node.intersects(cpus)) cpus |= node;
  }
  return cpus;
}

Devices best_by(Devices devices, const auto& merit) {
  const auto best = merit(std::ranges::max(devices, {}, merit));
  std::erase_if(devices, [&](const Device* device) { return merit(device) < best; });
  return devices;
}

// A speed of 0 is unknown. On AWS, the devices that look like InfiniBand reach no other host.
Devices worth_using(const Devices& adapters) {
  Devices kept;
  for (const Device* adapter : adapters) {
    const auto outdoes_it = [&](const Device* other) {
      return other->network > adapter->network &&
             (other->network == Network::kEfa || other->link_speed == 0 ||
              other->link_speed >= adapter->link_speed);
    };
    if (std::ranges::none_of(adapters, outdoes_it)) kept.push_back(adapter);
  }
  return kept;
}

Devices best_adapters(const Topology& topology, const Devices& adapters, const SlotPlace& slot) {
  Devices fastest = best_by(nearest_of(topology, slot.cpus, adapters), [](const Device* adapter) {
    return std::tuple(adapter->link_speed, adapter->network);
  });
  if (slot.gpus.empty()) return fastest;
  Devices closest;
  for (const int gpu : slot.gpus) {
    const std::vector<uint64_t>& path = topology.gpu(gpu).bridges;
    const auto shared_bridges = [&](const Device* adapter) {
      return std::ranges::mismatch(path, adapter->bridges).in1 - path.begin();
    };
    for (const Device* adapter : best_by(fastest, shared_bridges)) {
      if (std::ranges::find(closest, adapter) == closest.end()) closest.push_back(adapter);
    }
  }
  return closest;
}

}  // namespace

GpuSet gpus_named_for(const Topology& topology, const Request& request, int slot, int slots) {
  const Devices named = find_devices(topology, request.near);
  if (slots == 1 || named.empty()) return gpus_among(named);
  return gpus_among({named[slot % named.size()]});
}

std::vector<Devices> deal_adapters(const Topology& topology, const Devices& adapters,
                                   std::span<const SlotPlace> slots) {
  std::vector<Devices> dealt(slots.size());
  if (adapters.empty()) return dealt;
  std::map<Devices, std::vector<size_t>> rivals;
  std::vector<CpuSet> numa_nodes;
  for (const Topology::Node& node : topology.nodes()) {
    if (node.letter == 'N') numa_nodes.push_back(topology.cpus_of(node));
  }
  const Devices usable = worth_using(adapters);
  SlotPlace last;  // most slots are like the one before
  Devices best;
  for (size_t slot = 0; slot < slots.size(); ++slot) {
    const SlotPlace place{whole_nodes(numa_nodes, slots[slot].cpus), slots[slot].gpus};
    if (best.empty() || place != last) best = best_adapters(topology, usable, last = place);
    rivals[best].push_back(slot);
  }
  for (const auto& [equal, users] : rivals) {
    for (size_t turn = 0; turn < std::max(equal.size(), users.size()); ++turn) {
      dealt[users[turn % users.size()]].push_back(equal[turn % equal.size()]);
    }
  }
  return dealt;
}

}  // namespace bindd
