#include "agent/placement/devices/gpu_choice.h"

#include <algorithm>
#include <map>

#include "agent/placement/devices/core_share.h"
#include "agent/placement/devices/gpu_groups.h"

namespace bindd {
namespace {

using SlotGpus = std::vector<GpuSet>;

CpuSet local_to(const Topology& topology, const GpuSet& gpus) {
  CpuSet cpus;
  for (const int gpu : gpus) cpus |= topology.gpu(gpu).cpus;
  return cpus;
}

// Neighbours go to one slot, or neighbouring slots share one.
SlotGpus deal_all(const Topology& topology, const GpuGroups& groups, const GpuSet& free,
                  const Request& request) {
  const int64_t slots = set_count(request);
  std::vector<int> order = groups.in_order(free);
  if (slots >= free.size()) std::ranges::sort(order);
  SlotGpus cards, singles;
  for (const int gpu : order) {
    if (cards.empty() || topology.gpu(cards.back().first()).pci != topology.gpu(gpu).pci)
      cards.emplace_back();
    cards.back().insert(gpu);
    singles.push_back(GpuSet::range(gpu, gpu));
  }
  const bool by_card = request.gpu_deal == GpuDeal::kCards && std::ssize(cards) >= slots;
  const SlotGpus& lots = by_card ? cards : singles;
  const int64_t count = std::ssize(lots);
  SlotGpus dealt(slots);
  for (int64_t turn = 0, turns = std::max(slots, count); turn < turns; ++turn) {
    dealt[turn * slots / turns] |= lots[turn * count / turns];
  }
  return dealt;
}

// Tries the closest sets of GPUs first, for the whole job and then for each slot in it.
class GpuChooser {
 public:
  // The view is of a request for the fewest units that will do.
  GpuChooser(const View& view, const GpuGroups& groups, const GpuSet& free)
      : view_(view), topology_(view.topology()), groups_(groups), free_(free) {
    view.for_each_offer(view.everything(), [&](const Offer& offer) {
      view.grant(offer, available_);
      return true;
    });
    for (const int gpu : free) {
      if (topology_.gpu(gpu).cpus.intersects(available_)) roomy_.insert(gpu);
    }
  }

  // Without terms, room for the CPUs is not asked for.
  SlotGpus choose(const Terms* terms) const {
    const int needed = view_.request().gpus * set_count(view_.request());
    for (const GpuSet* gpus : {&roomy_, &free_}) {
      std::vector<GpuSet> jobs = closest_first(groups_.close_sets(*gpus, needed), {});
      jobs.push_back(*gpus);
      for (const GpuSet& job : jobs) {
        if (SlotGpus slots = fill_slots(job, terms); !slots.empty()) return slots;
      }
      if (roomy_ == free_) break;
    }
    return {};
  }

 private:
  bool has_room(const SlotGpus& slots, const Terms* terms) const {
    if (terms == nullptr) return true;
    Terms near = near_gpus(topology_, *terms, slots);
    // Only pack says how far it came, and only with several zones can another do better.
    if (std::ssize(slots) < set_count(view_.request()) || near.zones.size() == 1)
      near.strategy = Strategy::kPack;
    return attempt(view_, near).size() >= slots.size();
  }

  // Then those that lie closest to what the job has, and those that leave whole groups free.
  std::vector<GpuSet> closest_first(std::vector<GpuSet> sets, const GpuSet& taken) const {
    std::map<std::vector<int>, GpuSet> by_cost;
    for (GpuSet& set : sets) {
      std::vector<int> cost;
      groups_.count_touched(set, cost);
      groups_.count_touched(set | taken, cost);
      groups_.count_free_beside(set, free_ - taken, cost);
      for (const int gpu : set) cost.push_back(gpu);
      by_cost.emplace(std::move(cost), std::move(set));
    }
    sets.clear();
    for (auto& [cost, set] : by_cost) sets.push_back(std::move(set));
    return sets;
  }

  // For a slot that needs more CPUs than close GPUs have: those that together have the most.
  GpuSet widest(GpuSet gpus) const {
    GpuSet chosen;
    for (CpuSet rest = available_; chosen.size() < view_.request().gpus;) {
      const auto gain = [&](int gpu) { return (topology_.gpu(gpu).cpus & rest).size(); };
      int best = gpus.first();
      for (const int gpu : gpus) best = gain(gpu) > gain(best) ? gpu : best;
      chosen.insert(best);
      gpus.erase(best);
      rest -= topology_.gpu(best).cpus;
    }
    return chosen;
  }

  SlotGpus fill_slots(const GpuSet& job, const Terms* terms) const {
    const Request& request = view_.request();
    if (job.size() < request.gpus * set_count(request)) return {};
    SlotGpus slots;
    for (GpuSet taken; std::ssize(slots) < set_count(request); taken |= slots.back()) {
      std::vector<GpuSet> sets =
          closest_first(groups_.close_sets(job - taken, request.gpus), taken);
      sets.push_back(widest(job - taken));
      slots.emplace_back();
      const bool found = std::ranges::any_of(sets, [&](const GpuSet& set) {
        slots.back() = set;
        return has_room(slots, terms);
      });
      if (!found) return {};
    }
    SlotGpus ascending = slots;
    std::ranges::sort(ascending, {}, &GpuSet::first);
    return has_room(ascending, terms) ? ascending : slots;
  }

  const View& view_;
  const Topology& topology_;
  const GpuGroups& groups_;
  const GpuSet& free_;
  CpuSet available_;
  GpuSet roomy_;  // those of free_ that have an available unit
};

}  // namespace

std::vector<GpuSet> choose_gpus(const Occupancy& occupancy, const View& view, const Scope& scope,
                                const Terms& terms, const GpuSet& free) {
  const Request& request = view.request();
  const GpuGroups groups(view.topology());
  Request least = request;
  if (request.gpu_deal == GpuDeal::kEach && free.size() > set_count(request)) least.gpus = 1;
  if (least.gpus == kAll) {
    SlotGpus slots = deal_all(view.topology(), groups, free, request);
    const bool fits =
        request.soft ||
        attempt(view, near_gpus(view.topology(), terms, slots)).size() == slots.size();
    return fits ? slots : SlotGpus();
  }
  if (request.core_parts == 1) {  // GPUs whose whole share is free come first
    least.amount = least.gpus * least_share(occupancy, request, scope, free);
    const View whole(occupancy, least, view.busy());
    if (SlotGpus slots = GpuChooser(whole, groups, free).choose(&terms); !slots.empty())
      return slots;
  }
  if (request.amount == kAll) least.amount = 1;
  const View probe(occupancy, least, view.busy());
  const GpuChooser chooser(probe, groups, free);
  SlotGpus slots = chooser.choose(&terms);
  if (!slots.empty() || !request.soft) return slots;
  Terms loose = terms;
  if (std::exchange(loose.within, 0) != 0) slots = chooser.choose(&loose);
  return slots.empty() ? chooser.choose(nullptr) : slots;
}

Terms near_gpus(const Topology& topology, const Terms& terms, std::span<const GpuSet> slots) {
  Terms near{terms.strategy, terms.within, terms.window};
  for (size_t slot = 0; slot < slots.size(); ++slot) {
    CpuSet local = local_to(topology, slots[slot]);
    if (!terms.zones.empty()) local &= terms.zones[terms.zone_of(slot)];
    const auto zone = std::ranges::find(near.zones, local);
    near.zone_order.push_back(static_cast<int>(zone - near.zones.begin()));
    if (zone == near.zones.end()) near.zones.push_back(std::move(local));
    near.even |= slot > 0 && slots[slot] == slots[slot - 1];
  }
  return near;
}

}  // namespace bindd
