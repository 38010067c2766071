#include "agent/placement/search.h"

#include <algorithm>

#include "agent/placement/strategy/share.h"
#include "agent/placement/view/window.h"

namespace bindd {
namespace {

Terms narrowed_to(const CpuSet& cpus, Terms terms) {
  if (terms.zones.empty()) {
    terms.zones = {cpus};
    terms.zone_order = {0};
  }
  for (CpuSet& zone : terms.zones) zone &= cpus;
  return terms;
}

// Every power core that the terms allow, and only as many efficiency cores as make up the number.
CpuSet power_cores_first(const View& view, const Terms& terms) {
  CpuSet allowed;
  for (const CpuSet& zone : terms.zones) allowed |= zone;
  CpuSet cpus;
  int64_t missing = units_needed(view.request());
  for (const CoreKind kind : {CoreKind::kPower, CoreKind::kEfficiency}) {
    view.for_each_offer(view.everything(), [&](const Offer& core) {
      if (kind == CoreKind::kEfficiency && missing <= 0) return false;
      const int cpu = view.topology().cpu_order()[core.threads.first];
      if (view.domains()[core.domain].kinds == bit(kind) &&
          (terms.zones.empty() || allowed.contains(cpu))) {
        view.grant(core, cpus);
        --missing;
      }
      return true;
    });
  }
  return cpus;
}

std::vector<CpuSet> attempt_power_first(const View& view, const Terms& terms) {
  if (view.request().either_kind && view.request().amount != kAll &&
      !std::has_single_bit(view.domains()[0].kinds)) {
    std::vector<CpuSet> slots = attempt(view, narrowed_to(power_cores_first(view, terms), terms));
    if (is_complete(view, slots)) return slots;
  }
  return attempt(view, terms);
}

// With too few units an attempt must fail, and with all of them it is the same as the next.
bool is_worth_an_attempt(const View& view, const CpuSet& preferred) {
  if (view.request().amount == kAll) return true;
  Bitmap others = view.grantable();
  others -= Bitmap(view.topology(), preferred);
  int inside = 0;
  int outside = 0;
  view.for_each_offer(view.everything(), [&](const Offer& offer) {
    ++(others.any(offer.threads) ? outside : inside);
    return outside == 0 || inside < units_needed(view.request());
  });
  return outside > 0 && inside >= units_needed(view.request());
}

std::vector<CpuSet> attempt_preferred_first(const View& view, const Terms& terms) {
  const std::optional<CpuSet> preferred = preferred_cpus(view);
  if (preferred && is_worth_an_attempt(view, *preferred)) {
    std::vector<CpuSet> slots = attempt_power_first(view, narrowed_to(*preferred, terms));
    if (is_complete(view, slots)) return slots;
  }
  return attempt_power_first(view, terms);
}

// Adds the NUMA node that is next nearest to `origin`, and after the last, all the rest of the
// host.
bool widen(const Topology& topology, const CpuSet& origin, CpuSet& zone) {
  if (zone.contains(topology.cpus())) return false;
  for (const MemoryNode* node : nodes_by_distance(topology, origin)) {
    // Memory that spans other nodes, as an expander's does, would add them all at once.
    const auto is_inside = [&](const MemoryNode& other) {
      return !other.cpus.empty() && node->cpus.contains(other.cpus) && other.cpus != node->cpus;
    };
    if (zone.contains(node->cpus)) continue;
    if (std::any_of(topology.memory().begin(), topology.memory().end(), is_inside)) continue;
    zone |= node->cpus;
    return true;
  }
  zone |= topology.cpus();
  return true;
}

// Widens the zone of whichever slot does not fit, until all do or no zone can grow.
std::vector<CpuSet> attempt_ever_further(const View& view, const Terms& near) {
  Terms terms = near;
  terms.origins = near.zones;
  const auto widen_zone = [&](size_t zone) {
    return zone < terms.zones.size() && widen(view.topology(), near.zones[zone], terms.zones[zone]);
  };
  while (true) {
    std::vector<CpuSet> slots = attempt_preferred_first(view, terms);
    if (is_complete(view, slots)) return slots;
    bool widened = false;
    if (view.request().amount == kAll) {
      for (const int zone : crowded_zones(view, terms)) widened |= widen_zone(zone);
    } else {
      widened = widen_zone(terms.zone_of(slots.size()));
    }
    for (size_t zone = 0; !widened && zone < terms.zones.size(); ++zone) widened = widen_zone(zone);
    if (!widened) return slots;
  }
}

}  // namespace

const std::string* unknown_device(const Topology& topology, const Request& request) {
  for (const std::string& name : request.near) {
    if (name != kSchedulersGpus && find_devices(topology, name).empty()) return &name;
  }
  return nullptr;
}

std::optional<CpuSet> preferred_cpus(const View& view) {
  if (!view.request().prefer_idle) return view.request().prefer;
  const Topology& topology = view.topology();
  CpuSet idle;
  for (const Domain& domain : topology.domains()) {
    if ((domain.levels & bit(topology.level_for('X'))) == 0 || view.busy().any(domain)) continue;
    for (int at = domain.first; at < domain.end; ++at) idle.insert(topology.cpu_order()[at]);
  }
  return idle;
}

Terms strict_terms(const Topology& topology, const Request& request) {
  Terms terms{request.strategy, request.within, has_window(request)};
  if (request.near.empty()) return terms;
  for (const Device* device : find_devices(topology, request.near)) {
    const CpuSet& local = device->cpus;
    // Devices with the same CPUs share a zone, and so do all those of a single slot.
    auto zone = terms.zones.begin();
    if (set_count(request) > 1) zone = std::find(zone, terms.zones.end(), local);
    terms.zone_order.push_back(static_cast<int>(zone - terms.zones.begin()));
    (zone == terms.zones.end() ? terms.zones.emplace_back() : *zone) |= local;
  }
  return terms;
}

bool fits(const View& view, Terms terms) {
  // Only through windows and zones can one slot's choice keep out another.
  if (!terms.window && terms.zones.size() <= 1) terms.strategy = Strategy::kPack;
  return is_complete(view, attempt(view, terms));
}

bool search(const View& view, Terms terms, Decision& decision) {
  const auto succeeds = [&](std::vector<CpuSet> slots) {
    if (is_complete(view, slots)) decision.slots = std::move(slots);
    return !decision.slots.empty();
  };
  if (succeeds(attempt_preferred_first(view, terms))) return true;
  if (!view.request().soft) return false;

  if (terms.within != 0) {
    terms.within = 0;
    decision.relaxed.emplace_back("bwithin");
    if (succeeds(attempt_preferred_first(view, terms))) return true;
  }
  if (!terms.zones.empty()) {
    decision.relaxed.emplace_back("bnear");
    if (succeeds(attempt_ever_further(view, terms))) return true;
  }
  if (terms.window) {
    terms.window = false;
    decision.relaxed.emplace_back("window");
    if (succeeds(attempt_ever_further(view, terms))) return true;
  }
  decision.relaxed.clear();
  return false;
}

}  // namespace bindd
