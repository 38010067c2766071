#include "tests/unit/placement/reference.h"

#include <tuple>

#include "tests/unit/placement/reference_host.h"

namespace bindd::reference {
namespace {

// A unit is the CPUs that it would grant.
using Units = std::vector<CpuSet>;

CpuSet united(const Units& units) {
  CpuSet cpus;
  for (const CpuSet& unit : units) cpus |= unit;
  return cpus;
}

Units inside(Units units, const CpuSet& cpus) {
  std::erase_if(units, [&](const CpuSet& unit) { return !cpus.contains(unit); });
  return units;
}

// One try, with no preference and nothing soft. Slot i keeps to zones[i mod n].
class Attempt {
 public:
  Attempt(const Situation& situation, const Request& request, const CpuSet& busy, Units zones)
      : topology_(situation.topology),
        request_(request),
        tree_(make_tree(topology_)),
        busy_(busy),
        grantable_(cpus_of_kind(tree_, request.unit.kind) - situation.withheld),
        zones_(std::move(zones)),
        sets_(request.per_host ? 1 : request.slots) {
    sort_tree(tree_, request.sort, busy);
    homes_ = with_stand_in(tree_, request.within == 0 ? 'H' : request.within);
  }

  // As many slots as fit.
  Units run() {
    const bool one_zone = std::count(zones_.begin(), zones_.end(), zones_[0]) == std::ssize(zones_);
    if (request_.strategy == Strategy::kTight && request_.amount == 1 && one_zone &&
        request_.start == 0 && request_.stop == 0) {
      const Units units = available(0);
      homes_ = {&tree_};
      return tight(units, sets_, 0);
    }
    Units slots;
    while (std::ssize(slots) < sets_) {
      const CpuSet cpus = united(choose(static_cast<int>(slots.size())));
      if (cpus.empty()) break;
      slots.push_back(cpus);
      take(cpus);
    }
    return slots;
  }

 private:
  void take(const CpuSet& cpus) {
    busy_ |= cpus;
    job_ |= cpus;
  }

  bool has_home(const CpuSet& cpus) const {
    return std::any_of(homes_.begin(), homes_.end(),
                       [&](const Tree* home) { return home->cpus.contains(cpus); });
  }

  Units available(int slot) const {
    Units units;
    for (const Tree* node : with_stand_in(tree_, request_.unit.level)) {
      const CpuSet granted = node->cpus & grantable_;
      if (!node->cpus.intersects(busy_) && !granted.empty() && has_home(granted)) {
        units.push_back(granted);
      }
    }
    return inside(units, window_of(tree_, request_, busy_) & zones_[slot % zones_.size()]);
  }

  Units choose(int slot) {
    const Units units = available(slot);
    if (request_.strategy == Strategy::kPack) return pack(units, request_.amount);
    if (request_.strategy == Strategy::kTight) {
      return tight(units, request_.amount, sets_ == 1 ? 0 : sets_ - slot);
    }
    Units whole = spread(tree_, units, request_.amount);
    if (sets_ > 1 || whole.empty()) return whole;
    Units chosen;
    for (const Tree* home : homes_) {
      while (home->cpus.contains(whole[0]) && std::ssize(chosen) < request_.amount) {
        chosen.push_back(spread(tree_, inside(units, home->cpus - job_), 1).at(0));
        take(chosen.back());
      }
    }
    return chosen;
  }

  Units pack(const Units& units, int count) const {
    for (const Tree* home : homes_) {
      const Units here = inside(units, home->cpus);
      if (std::ssize(here) >= count) return {here.begin(), here.begin() + count};
    }
    return {};
  }

  Units spread(const Tree& node, const Units& units, int count) const {
    const auto load = [&](const Tree* child) {
      return std::tuple((child->cpus & job_).size(), (child->cpus & busy_).size());
    };
    const Tree* best = nullptr;
    for (const Tree& child : node.children) {
      if (pack(inside(units, child.cpus), count).empty()) continue;
      if (best == nullptr || load(&child) < load(best)) best = &child;
    }
    return best == nullptr ? pack(units, count) : spread(*best, inside(units, best->cpus), count);
  }

  struct TightDomain {
    size_t rank;
    CpuSet cpus;
    unsigned touches = 0;  // a bit for each unit
    unsigned holds = 0;
  };

  std::vector<TightDomain> tight_domains(const Units& units) const {
    std::vector<TightDomain> domains;
    const Nodes unit_nodes = with_stand_in(tree_, request_.unit.level);
    for (size_t rank = 0; rank < topology_.nesting().size(); ++rank) {
      for (const Tree* node : with_letter(tree_, "TCYXSN"[topology_.nesting()[rank]])) {
        TightDomain domain{rank, node->cpus};
        for (size_t i = 0; i < units.size(); ++i) {
          const auto owner =
              std::find_if(unit_nodes.begin(), unit_nodes.end(),
                           [&](const Tree* unit) { return unit->cpus.contains(units[i]); });
          if (node->cpus.intersects(units[i])) domain.touches |= 1U << i;
          if (node->cpus.contains((*owner)->cpus)) domain.holds |= 1U << i;
        }
        domains.push_back(domain);
      }
    }
    return domains;
  }

  // Every subset of `count` units. `slots_left` is 0 for a job that is placed in one go.
  Units tight(const Units& units, int count, int slots_left) const {
    const std::vector<TightDomain> domains = tight_domains(units);
    std::optional<std::tuple<std::array<int, 20>, std::vector<size_t>>> best;
    Units best_units;
    for (unsigned subset = 0; subset < 1U << units.size(); ++subset) {
      if (std::popcount(subset) != count) continue;
      std::array<int, 20> cost{};
      for (const TightDomain& domain : domains) {
        if ((domain.touches & subset) == 0) continue;
        ++cost[domain.rank];
        cost[15 + domain.rank] += std::popcount(domain.holds & ~subset);
        if (slots_left == 0) continue;
        cost[5 + domain.rank] -= domain.cpus.intersects(job_) ? 1 : 0;
        cost[10 + domain.rank] -= std::min(std::popcount(domain.holds) / count, slots_left);
      }
      std::vector<size_t> members;
      Units chosen;
      for (size_t i = 0; i < units.size(); ++i) {
        if ((subset >> i & 1) == 0) continue;
        members.push_back(i);
        chosen.push_back(units[i]);
      }
      if (has_home(united(chosen)) && (!best || std::tie(cost, members) < *best)) {
        best = {cost, members};
        best_units = chosen;
      }
    }
    return best_units;
  }

  const Topology& topology_;
  const Request& request_;
  Tree tree_;
  CpuSet busy_;
  CpuSet job_;
  CpuSet grantable_;
  Units zones_;
  int sets_;
  Nodes homes_;
};

// Empty if the request does not fit as it stands.
Units try_request(const Situation& situation, const Request& request, const CpuSet& busy) {
  const Topology& topology = situation.topology;
  const int sets = request.per_host ? 1 : request.slots;
  Units zones;
  for (const std::string& name : request.near) {
    for (const Device& device : topology.devices()) {
      if (device.names[0] == name) zones.push_back(device.cpus);
    }
  }
  if (sets == 1 || zones.empty()) zones = {zones.empty() ? topology.cpus() : united(zones)};
  for (const CpuSet& preferred : {request.prefer.value_or(topology.cpus()), topology.cpus()}) {
    Units narrowed = zones;
    for (CpuSet& zone : narrowed) zone &= preferred;
    Units slots = Attempt(situation, request, busy, narrowed).run();
    if (std::ssize(slots) == sets) return slots;
  }
  return {};
}

// A soft request must have no devices: the order of widening has tests of its own.
Decision decide(const Situation& situation, Request request, const CpuSet& busy) {
  Decision decision{.slots = try_request(situation, request, busy)};
  if (request.soft && decision.slots.empty() && std::exchange(request.within, 0) != 0) {
    decision.relaxed.emplace_back("bwithin");
    decision.slots = try_request(situation, request, busy);
  }
  if (request.soft && decision.slots.empty() && (request.start != 0 || request.stop != 0)) {
    request.start = request.stop = 0;
    decision.relaxed.emplace_back("window");
    decision.slots = try_request(situation, request, busy);
  }
  decision.cpus = united(decision.slots);
  return decision;
}

}  // namespace

Decision place(const Situation& situation, const Request& request) {
  if (request.amount == 0) return {};
  const Topology& topology = situation.topology;
  const auto masked = masked_by(topology, request.filter);
  if (!masked) return {Decision::Outcome::kNever};
  const CpuSet pool =
      situation.pool.value_or(topology.cpus()) & request.allowed.value_or(topology.cpus());
  const CpuSet always_busy = *masked | *masked_by(topology, situation.site_filter) |
                             (topology.cpus() - pool - situation.withheld);
  Decision decision = decide(situation, request, always_busy | situation.held);
  if (!decision.slots.empty()) return decision;

  Request unwindowed = request;
  unwindowed.start = unwindowed.stop = 0;
  unwindowed.prefer.reset();
  if (request.near.size() < 2) unwindowed.strategy = Strategy::kPack;
  const bool possible = !decide(situation, unwindowed, always_busy).slots.empty();
  return {possible ? Decision::Outcome::kBusy : Decision::Outcome::kNever};
}

}  // namespace bindd::reference
