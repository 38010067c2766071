// Each slot first keeps its own units, so that no other can take them. Then those that lack some
// take the nearest.
#include "agent/placement/resize.h"

#include <algorithm>
#include <tuple>

#include "agent/placement/locality.h"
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
  }

  std::vector<CpuSet> resize() {
    for (size_t slot = 0; slot < std::min(slots_.size(), choice_.slots.size()); ++slot) keep(slot);
    std::vector<CpuSet> all;
    for (size_t slot = 0; slot < slots_.size(); ++slot) {
      // Its first unit tells a new slot what is near.
      if (slots_[slot].units == 0) grow(slot, choice_.own, 1);
      if (slots_[slot].units < request_.amount) grow(slot, slots_[slot].cpus, request_.amount);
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
    bool is_taken = false;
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
    if (!cpus.empty()) units_.push_back({&domain, first, std::move(cpus)});
  }

  const Domain* around(const Candidate& unit, char letter) const {
    const Domain* domain = unit.domain;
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

  // Takes units in the order of their ranks, until the slot has `amount`.
  void take(size_t index, int amount, auto is_wanted, auto rank_of) {
    const Terms& terms = choice_.terms;
    std::vector<std::pair<decltype(rank_of(units_.front())), size_t>> ranked;
    for (size_t i = 0; i < units_.size(); ++i) {
      const Candidate& unit = units_[i];
      if (!unit.is_taken && is_wanted(unit) &&
          (terms.zones.empty() || terms.zones[terms.zone_of(index)].contains(unit.cpus))) {
        ranked.emplace_back(rank_of(unit), i);
      }
    }
    std::ranges::sort(ranked);
    Slot& slot = slots_[index];
    for (const auto& [rank, i] : ranked) {
      if (slot.units == amount) break;
      Candidate& unit = units_[i];
      const Domain* within = terms.within == 0 ? nullptr : around(unit, terms.within);
      if (slot.units > 0 && within != slot.within) continue;
      slot.cpus |= unit.cpus;
      slot.within = within;
      ++slot.units;
      unit.is_taken = true;
    }
  }

  // A slot that shrinks stays in the NUMA nodes and L3 caches of which it has most.
  void keep(size_t index) {
    const CpuSet& own = choice_.slots[index];
    const std::vector<int> positions = positions_of(own);
    take(
        index, request_.amount, [&](const Candidate& unit) { return unit.cpus.intersects(own); },
        [&](const Candidate& unit) {
          return std::tuple(!unit.cpus.intersects(choice_.needed), -(unit.cpus & own).size(),
                            is_second_choice(unit), -count_in(*around(unit, 'N'), positions),
                            -count_in(*around(unit, 'X'), positions));
        });
  }

  // The nearest unit shares the smallest domain with `home`, then has the nearest memory, and then
  // lies closest in the host's string.
  void grow(size_t index, const CpuSet& home, int amount) {
    if (home.empty()) return;
    const std::vector<int> positions = positions_of(home);
    const std::vector<const MemoryNode*> nodes = nodes_by_distance(topology_, home);
    take(
        index, amount, [](const Candidate&) { return true; },
        [&](const Candidate& unit) {
          const Domain* shared = unit.domain;
          while (shared->up != 0 && count_in(*shared, positions) == 0) shared -= shared->up;
          const auto node = std::ranges::find_if(
              nodes, [&](const MemoryNode* each) { return each->cpus.intersects(unit.cpus); });
          // The threads of a core stay together, and at an equal distance the job grows rightwards.
          const int gap = std::max(
              {positions.front() - unit.domain->end + 1, unit.domain->first - positions.back(), 0});
          return std::tuple(!unit.cpus.intersects(choice_.needed),
                            -(unit.cpus & choice_.own).size(), is_second_choice(unit),
                            shared->end - shared->first, node - nodes.begin(), gap,
                            unit.position < positions.front());
        });
  }

  bool is_second_choice(const Candidate& unit) const {
    return request_.either_kind && unit.domain->kinds == bit(CoreKind::kEfficiency);
  }

  const Topology& topology_;
  const Request& request_;
  const ResizeChoice& choice_;
  std::vector<Candidate> units_;
  std::vector<Slot> slots_;
};

}  // namespace

std::vector<CpuSet> resize_slots(const Topology& topology, const Request& request,
                                 const ResizeChoice& choice) {
  if (units_needed(request) > choice.offered.size()) return {};
  return SlotResizer(topology, request, choice).resize();
}

}  // namespace bindd
