#include "agent/placement/devices/gpu_groups.h"

#include <algorithm>

namespace bindd {
namespace {

// Adds a level, unless `key` parts none of the last level's groups.
void add_level(std::vector<std::vector<GpuSet>>& levels, const auto& key) {
  std::vector<GpuSet> parts;
  for (const GpuSet& group : levels.back()) {
    const auto first = std::ssize(parts);
    for (const int gpu : group) {
      const auto like = std::find_if(parts.begin() + first, parts.end(), [&](const GpuSet& part) {
        return key(part.first()) == key(gpu);
      });
      (like == parts.end() ? parts.emplace_back() : *like).insert(gpu);
    }
  }
  if (parts.size() > levels.back().size()) levels.push_back(std::move(parts));
}

// The domain of this level that has all of `cpus`, or null.
const Domain* domain_around(const Topology& topology, const CpuSet& cpus, Level level) {
  if (cpus.empty()) return nullptr;
  const Domain* domain = &topology.core_at(topology.position_of(cpus.first()));
  for (; (domain->levels & bit(level)) == 0; domain -= domain->up) {
    if (domain->up == 0) return nullptr;
  }
  return domain->end - domain->first >= cpus.size() ? domain : nullptr;
}

}  // namespace

GpuGroups::GpuGroups(const Topology& topology) : levels_{{topology.gpus()}} {
  for (const Level level : topology.nesting()) {
    add_level(levels_,
              [&](int gpu) { return domain_around(topology, topology.gpu(gpu).cpus, level); });
  }
  add_level(levels_, [&](int gpu) { return topology.gpu(gpu).cpus; });
  size_t deepest = 0;
  for (const int gpu : topology.gpus())
    deepest = std::max(deepest, topology.gpu(gpu).bridges.size());
  for (size_t depth = 0; depth < deepest; ++depth) {
    add_level(levels_, [&](int gpu) {
      const std::vector<uint64_t>& bridges = topology.gpu(gpu).bridges;
      return depth < bridges.size() ? bridges[depth] : 0;
    });
  }
  add_level(levels_, [&](int gpu) { return topology.gpu(gpu).pci; });
  add_level(levels_, [](int gpu) { return gpu; });
}

std::vector<int> GpuGroups::in_order(const GpuSet& gpus) const {
  std::vector<int> order;
  for (const GpuSet& single : levels_.back()) {
    if (gpus.contains(single.first())) order.push_back(single.first());
  }
  return order;
}

// Takes the largest groups whole, and goes down into the smallest that has the rest.
GpuSet GpuGroups::closest(GpuSet gpus, int count) const {
  GpuSet chosen;
  for (const std::vector<GpuSet>& level : levels_) {
    std::vector<GpuSet> parts;
    for (const GpuSet& group : level) {
      if (group.intersects(gpus)) parts.push_back(group & gpus);
    }
    std::ranges::stable_sort(parts, std::greater(), &GpuSet::size);
    auto part = parts.begin();
    for (; part->size() < count; ++part) {
      chosen |= *part;
      count -= part->size();
    }
    for (gpus = *part; part != parts.end() && part->size() >= count; ++part) {
      if (part->size() < gpus.size()) gpus = *part;
    }
  }
  return chosen | gpus;
}

std::vector<GpuSet> GpuGroups::close_sets(const GpuSet& free, int count) const {
  std::vector<GpuSet> sets;
  for (const std::vector<GpuSet>& level : levels_) {
    for (const GpuSet& group : level) {
      if ((group & free).size() < count) continue;
      GpuSet set = closest(group & free, count);
      if (std::ranges::find(sets, set) == sets.end()) sets.push_back(std::move(set));
    }
  }
  return sets;
}

void GpuGroups::count_touched(const GpuSet& gpus, std::vector<int>& counts) const {
  for (const std::vector<GpuSet>& level : levels_) {
    int& count = counts.emplace_back();
    for (const GpuSet& group : level) count += group.intersects(gpus) ? 1 : 0;
  }
}

void GpuGroups::count_free_beside(const GpuSet& gpus, const GpuSet& free,
                                  std::vector<int>& counts) const {
  for (const std::vector<GpuSet>& level : levels_) {
    int& count = counts.emplace_back();
    for (const GpuSet& group : level) count += group.intersects(gpus) ? (group & free).size() : 0;
  }
}

}  // namespace bindd
