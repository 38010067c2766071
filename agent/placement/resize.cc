// Each slot first keeps its own units, so that no other can take them. Then those that lack some
// take the nearest.
#include "agent/placement/resize.h"

#include <algorithm>
#include <map>
#include <set>
#include <tuple>

#include "agent/placement/devices/locality.h"
#include "agent/placement/place.h"

namespace bindd {
namespace {

class SlotResizer {
 public:
  SlotResizer(const Topology& topology, const Request& request, const ResizeChoice& choice)
      : topology_(topology), request_(request), choice_(choice), slots_(set_count(request)) {
    const Level level = topology.level_for(request.unit.level);
    for (const Domain& domain : topology.domains()) {
      if (level == kThread && domain.is_core()) {
        for (int at = domain.first; at < domain.end; ++at) add_unit(domain, at, at + 1);
      } else if (level != kThread && (domain.levels & bit(level)) != 0) {
        add_unit(domain, domain.first, domain.end);
      }
    }
    fill_zones();
  }

  std::vector<CpuSet> resize() {
    for (size_t slot = 0; slot < std::min(slots_.size(), choice_.slots.size()); ++slot) keep(slot);
    std::vector<CpuSet> all;
    for (size_t slot = 0; slot < slots_.size(); ++slot) {
      if (slots_[slot].units == 0) begin(slot);
      if (slots_[slot].units > 0 && slots_[slot].units < request_.amount) grow(slot);
      if (slots_[slot].units < request_.amount) return {};
      all.push_back(slots_[slot].cpus);
    }
    return all;
  }

 private:
  struct Candidate {
    const Domain* domain;
    int position;
    CpuSet cpus;
    size_t group = 0;
    bool is_taken = false;
  };
  // Indices of units, which ascend along the host's string.
  using Units = std::vector<size_t>;
  // What the slots of one zone may take. It spares each slot a look at every unit of the host.
  struct Zone {
    std::map<size_t, std::set<size_t>> free;  // by group
    Units beginnings;                         // the nearest to the job is last
  };
  struct Slot {
    CpuSet cpus;
    int units = 0;
    const Domain* within = nullptr;
  };

  void add_unit(const Domain& domain, int first, int end) {
    CpuSet cpus;
    for (const int cpu : topology_.cpu_order().subspan(first, end - first)) {
      if (choice_.offered.contains(cpu)) cpus.insert(cpu);
    }
    if (cpus.empty()) return;
    for (const int cpu : cpus) unit_of_cpu_[cpu] = units_.size();
    units_.push_back({&domain, first, std::move(cpus)});
  }

  bool is_in_zone(const Candidate& unit, size_t zone) const {
    return choice_.terms.zones.empty() || choice_.terms.zones[zone].contains(unit.cpus);
  }

  // The lower the better, wherever the slot is.
  std::tuple<bool, int, bool> merit_of(const Candidate& unit) const {
    return {!unit.cpus.intersects(choice_.needed), -(unit.cpus & choice_.own).size(),
            is_second_choice(unit)};
  }

  std::vector<int> nodes_at(const CpuSet& cpus) const {
    std::vector<int> nodes;
    for (const MemoryNode& node : topology_.memory()) {
      if (node.cpus.intersects(cpus)) nodes.push_back(node.id);
    }
    return nodes;
  }

  // Measuring walks the whole host, and tells the same for all slots in the same nodes and sockets.
  const std::vector<const MemoryNode*>& nodes_from(const CpuSet& home) {
    std::set<const Domain*> sockets;
    for (const int cpu : home)
      sockets.insert(around(&topology_.core_at(topology_.position_of(cpu)), 'S'));
    const auto [entry, is_new] = measured_.try_emplace({nodes_at(home), std::move(sockets)});
    if (is_new) entry->second = nodes_by_distance(topology_, home);
    return entry->second;
  }

  // The units of a group have the same merit and the same memory, so only their places differ.
  void fill_zones() {
    zones_.resize(std::max<size_t>(choice_.terms.zones.size(), 1));
    std::map<std::pair<std::tuple<bool, int, bool>, std::vector<int>>, size_t> groups;
    for (size_t i = 0; i < units_.size(); ++i) {
      Candidate& unit = units_[i];
      const std::pair likeness(merit_of(unit), nodes_at(unit.cpus));
      unit.group = groups.try_emplace(likeness, groups.size()).first->second;
      for (size_t zone = 0; zone < zones_.size(); ++zone) {
        if (is_in_zone(unit, zone)) zones_[zone].free[unit.group].insert(i);
      }
    }
  }

  const Domain* around(const Domain* domain, char letter) const {
    while (domain->up != 0 && (domain->levels & bit(topology_.level_for(letter))) == 0)
      domain -= domain->up;
    return domain;
  }

  std::vector<int> positions_of(const CpuSet& cpus) const {
    std::vector<int> positions;
    for (const int cpu : cpus) positions.push_back(topology_.position_of(cpu));
    std::ranges::sort(positions);
    return positions;
  }

  static int64_t count_in(const Domain& domain, const std::vector<int>& positions) {
    return std::ranges::lower_bound(positions, domain.end) -
           std::ranges::lower_bound(positions, domain.first);
  }

  Units ranked(Units units, auto rank_of) const {
    std::vector<std::pair<decltype(rank_of(units_.front())), size_t>> ranks;
    for (const size_t i : units) ranks.emplace_back(rank_of(units_[i]), i);
    std::ranges::sort(ranks);
    std::ranges::transform(ranks, units.begin(), [](const auto& rank) { return rank.second; });
    return units;
  }

  // The nearest unit shares the smallest domain with `home`, then has the nearest memory, and then
  // lies closest in the host's string.
  Units nearest_first(Units units, const CpuSet& home) {
    const std::vector<int> positions = positions_of(home);
    const std::vector<const MemoryNode*>& nodes = nodes_from(home);
    return ranked(std::move(units), [&](const Candidate& unit) {
      const Domain* shared = unit.domain;
      while (shared->up != 0 && count_in(*shared, positions) == 0) shared -= shared->up;
      const auto node = std::ranges::find_if(
          nodes, [&](const MemoryNode* each) { return each->cpus.intersects(unit.cpus); });
      // The threads of a core stay together, and at an equal distance the job grows rightwards.
      const int gap = std::max(
          {positions.front() - unit.domain->end + 1, unit.domain->first - positions.back(), 0});
      return std::tuple(merit_of(unit), shared->end - shared->first, node - nodes.begin(), gap,
                        unit.position < positions.front());
    });
  }

  // Takes units in this order, until the slot is full.
  void take(size_t index, const Units& units) {
    const Terms& terms = choice_.terms;
    Slot& slot = slots_[index];
    for (const size_t i : units) {
      if (slot.units == request_.amount) break;
      Candidate& unit = units_[i];
      if (unit.is_taken || !is_in_zone(unit, terms.zone_of(index))) continue;
      const Domain* within = terms.within == 0 ? nullptr : around(unit.domain, terms.within);
      if (slot.units > 0 && within != slot.within) continue;
      slot.cpus |= unit.cpus;
      slot.within = within;
      ++slot.units;
      unit.is_taken = true;
      for (Zone& zone : zones_) zone.free[unit.group].erase(i);
    }
  }

  // A slot that shrinks stays in the NUMA nodes and L3 caches of which it has most.
  void keep(size_t index) {
    const CpuSet& own = choice_.slots[index];
    const std::vector<int> positions = positions_of(own);
    std::set<size_t> units;
    for (const int cpu : own) {
      if (const auto found = unit_of_cpu_.find(cpu); found != unit_of_cpu_.end())
        units.insert(found->second);
    }
    take(index, ranked(Units(units.begin(), units.end()), [&](const Candidate& unit) {
           return std::tuple(!unit.cpus.intersects(choice_.needed), -(unit.cpus & own).size(),
                             is_second_choice(unit),
                             -count_in(*around(unit.domain, 'N'), positions),
                             -count_in(*around(unit.domain, 'X'), positions));
         }));
  }

  // A new slot's first unit is the nearest to the job, and tells the slot what is near.
  void begin(size_t index) {
    Zone& zone = zones_[choice_.terms.zone_of(index)];
    Units& units = zone.beginnings;
    if (units.empty() && !choice_.own.empty()) {
      for (const auto& [group, free] : zone.free)
        units.insert(units.end(), free.begin(), free.end());
      units = nearest_first(std::move(units), choice_.own);
      std::ranges::reverse(units);
    }
    for (; !units.empty() && slots_[index].units == 0; units.pop_back())
      take(index, {units.back()});
  }

  // Within a group, a unit further to either side is never nearer. So it is enough to rank those
  // among the slot's own, and on each side as many as it lacks.
  void grow(size_t index) {
    const Slot& slot = slots_[index];
    const int lacking = request_.amount - slot.units;
    size_t first = SIZE_MAX;
    size_t last = 0;
    for (const int cpu : slot.cpus) {
      first = std::min(first, unit_of_cpu_.at(cpu));
      last = std::max(last, unit_of_cpu_.at(cpu));
    }
    Units near;
    for (const auto& [group, free] : zones_[choice_.terms.zone_of(index)].free) {
      auto from = free.lower_bound(first);
      auto to = free.upper_bound(last);
      std::ranges::advance(from, -lacking, free.begin());
      std::ranges::advance(to, lacking, free.end());
      // A core's threads are equally near, and are taken from its first.
      while (from != free.begin() && units_[*std::prev(from)].domain == units_[*from].domain)
        --from;
      near.insert(near.end(), from, to);
    }
    take(index, nearest_first(std::move(near), slot.cpus));
  }

  bool is_second_choice(const Candidate& unit) const {
    return request_.either_kind && unit.domain->kinds == bit(CoreKind::kEfficiency);
  }

  const Topology& topology_;
  const Request& request_;
  const ResizeChoice& choice_;
  std::vector<Candidate> units_;
  std::map<int, size_t> unit_of_cpu_;
  std::vector<Zone> zones_;
  std::vector<Slot> slots_;
  std::map<std::pair<std::vector<int>, std::set<const Domain*>>, std::vector<const MemoryNode*>>
      measured_;
};

}  // namespace

std::vector<CpuSet> resize_slots(const Topology& topology, const Request& request,
                                 const ResizeChoice& choice) {
  if (units_needed(request) > choice.offered.size()) return {};
  return SlotResizer(topology, request, choice).resize();
}

}  // namespace bindd
