// Makes one topology out of others.
#include <algorithm>
#include <tuple>

#include "agent/model/topology.h"

namespace bindd {
namespace {

using Node = Topology::Node;

struct Group {
  char letter;
  CpuSet cpus;
};

// The units of both hosts, where those of one level that share a CPU are one.
std::vector<Group> unite_units(const Topology& known, const Topology& seen) {
  std::vector<Group> groups;
  for (const Topology* topology : {&known, &seen}) {
    for (const Node& unit : topology->blueprint().units) {
      Group united{unit.letter, topology->cpus_of(unit)};
      std::erase_if(groups, [&](const Group& other) {
        if (level_of(other.letter) != level_of(unit.letter)) return false;
        if (!other.cpus.intersects(united.cpus)) return false;
        // Efficiency cores look like power cores while the real ones are offline.
        if (other.letter == 'E') united.letter = 'E';
        united.cpus |= other.cpus;
        return true;
      });
      groups.push_back(std::move(united));
    }
  }
  return groups;
}

// As hwloc orders them: siblings by their lowest CPU.
std::vector<int> order_cpus(std::vector<Group> groups, const CpuSet& cpus) {
  std::stable_sort(groups.begin(), groups.end(),
                   [](const Group& a, const Group& b) { return a.cpus.size() > b.cpus.size(); });
  std::vector<std::vector<int>> paths(cpus.last() + 1);
  for (const Group& group : groups) {
    for (const int cpu : group.cpus) paths[cpu].push_back(group.cpus.first());
  }
  std::vector<int> order;
  for (const int cpu : cpus) order.push_back(cpu);
  std::stable_sort(order.begin(), order.end(), [&](int a, int b) { return paths[a] < paths[b]; });
  return order;
}

void rebuild_tree(const Topology& known, const Topology& seen, Topology::Blueprint& blueprint) {
  const std::vector<Group> groups = unite_units(known, seen);
  const CpuSet cpus = known.cpus() | seen.cpus();
  blueprint.cpu_order = order_cpus(groups, cpus);
  std::vector<int> positions(cpus.last() + 1);
  for (int position = 0; const int cpu : blueprint.cpu_order) positions[cpu] = position++;

  blueprint.units.clear();
  for (const Group& group : groups) {
    CpuSet span;
    for (const int cpu : group.cpus) span.insert(positions[cpu]);
    if (span.last() - span.first() + 1 == span.size()) {
      blueprint.units.push_back({group.letter, -1, span.first(), span.last() + 1});
    } else if (level_of(group.letter) == kCore) {
      // The two hosts disagree about this core, but each of its threads needs one.
      for (const int at : span) blueprint.units.push_back({group.letter, -1, at, at + 1});
    }
  }
  arrange_units(blueprint.units);
}

// Gives the `offline` CPUs of each of `known` back to its like in `seen`.
template <typename Thing, typename Same>
void restore_cpus(std::span<const Thing> known, const CpuSet& offline, std::vector<Thing>& seen,
                  Same same) {
  for (const Thing& old : known) {
    for (Thing& now : seen) {
      if (same(old, now)) now.cpus |= old.cpus & offline;
    }
  }
}

void restore_dies(std::span<const CpuSet> known, std::vector<CpuSet>& dies) {
  for (const CpuSet& old : known) {
    const auto same = std::find_if(dies.begin(), dies.end(),
                                   [&](const CpuSet& die) { return die.intersects(old); });
    (same == dies.end() ? dies.emplace_back() : *same) |= old;
  }
}

}  // namespace

void arrange_units(std::vector<Node>& units) {
  const auto key = [](const Node& unit) {
    return std::tuple(unit.first, -unit.end, -level_of(unit.letter));
  };
  std::sort(units.begin(), units.end(),
            [&](const Node& a, const Node& b) { return key(a) < key(b); });
  std::vector<Node> open;
  std::erase_if(units, [&](const Node& unit) {
    while (!open.empty() && open.back().end <= unit.first) open.pop_back();
    const bool misfit = std::any_of(open.begin(), open.end(), [&](const Node& outer) {
      const Level level = level_of(outer.letter);
      return outer.end < unit.end || level == kCore || level == level_of(unit.letter);
    });
    if (!misfit) open.push_back(unit);
    return misfit;
  });
}

std::shared_ptr<const Topology> with_efficiency_cpus(const Topology& topology,
                                                     const CpuSet& efficiency_cpus) {
  Topology::Blueprint blueprint = topology.blueprint();
  for (Node& unit : blueprint.units) {
    if (level_of(unit.letter) != kCore) continue;
    unit.letter = topology.cpus_of(unit).intersects(efficiency_cpus) ? 'E' : 'C';
  }
  return std::make_shared<const Topology>(std::move(blueprint));
}

std::shared_ptr<const Topology> merge_topologies(const Topology& known, const Topology& seen) {
  const CpuSet offline = known.cpus() - seen.cpus();
  Topology::Blueprint merged = seen.blueprint();
  if (offline.empty()) return std::make_shared<const Topology>(std::move(merged));

  if (known.cpus().contains(seen.cpus())) {
    Topology::Blueprint whole = known.blueprint();
    merged.units = std::move(whole.units);
    merged.cpu_order = std::move(whole.cpu_order);
  } else {
    rebuild_tree(known, seen, merged);
  }
  restore_cpus(known.memory(), offline, merged.memory,
               [](const MemoryNode& a, const MemoryNode& b) { return a.id == b.id; });
  // hwloc calls a device local to the whole host once its own CPUs are all offline.
  const auto same_device = [](const Device& a, const Device& b) {
    return a.pci == b.pci && a.names == b.names;
  };
  for (Device& device : merged.devices) {
    for (const Device& old : known.all_devices()) {
      if (same_device(old, device) && offline.contains(old.cpus)) device.cpus = {};
    }
  }
  restore_cpus(known.all_devices(), offline, merged.devices, same_device);
  restore_dies(known.dies(), merged.dies);
  return std::make_shared<const Topology>(std::move(merged));
}

}  // namespace bindd
