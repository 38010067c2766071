// First the units are divided between the zones, in proportion to their slots. Then each zone's
// row of units is cut into one run for each of its slots, where the tree has its deepest clefts.
#include "agent/placement/strategy/share.h"

#include <algorithm>
#include <climits>
#include <map>
#include <queue>
#include <tuple>

#include "agent/placement/view/catalog.h"
#include "agent/placement/view/window.h"

namespace bindd {
namespace {

struct Zone {
  std::vector<int> slots;
  std::vector<int> offers;  // ascending
};

// Units that the same zones may have.
struct Lot {
  CpuSet zones;
  CpuSet origins;  // the zones that had them before they were widened
  std::vector<int> offers;
  std::map<int, int> shares;  // by zone
  int left = 0;
};

std::vector<Lot> make_lots(const Catalog& catalog, const Terms& terms, Range window) {
  const auto having = [](const std::vector<CpuSet>& zones, const CpuSet& cpus) {
    CpuSet found;
    for (int zone = 0; zone < std::ssize(zones); ++zone) {
      if (zones[zone].contains(cpus)) found.insert(zone);
    }
    return found;
  };
  std::vector<Lot> lots;
  for (int offer = window.first; offer < window.end; ++offer) {
    CpuSet cpus;
    catalog.view().grant(catalog[offer], cpus);
    Lot like{terms.zones.empty() ? CpuSet::range(0, 0) : having(terms.zones, cpus),
             having(terms.origins, cpus)};
    const auto same = std::ranges::find_if(lots, [&](const Lot& lot) {
      return lot.zones == like.zones && lot.origins == like.origins;
    });
    Lot& lot = same == lots.end() ? lots.emplace_back(std::move(like)) : *same;
    lot.offers.push_back(offer);
    ++lot.left;
  }
  return lots;
}

// A zone takes what is near it first, and what is near another last; then what fewest others want.
Lot* best_lot(std::vector<Lot>& lots, int zone) {
  const auto cost = [&](const Lot& lot) {
    return std::tuple(!lot.origins.contains(zone), lot.origins.size(), lot.zones.size(), -lot.left);
  };
  Lot* best = nullptr;
  for (Lot& lot : lots) {
    if (lot.left > 0 && lot.zones.contains(zone) && (!best || cost(lot) < cost(*best))) best = &lot;
  }
  return best;
}

// Unit by unit, to the zone whose slots have the fewest so far.
std::vector<Zone> divide_between_zones(const Catalog& catalog, const Terms& terms) {
  const View& view = catalog.view();
  std::vector<Zone> zones(std::max<size_t>(terms.zones.size(), 1));
  for (int slot = 0; slot < set_count(view.request()); ++slot)
    zones[terms.zone_of(slot)].slots.push_back(slot);
  std::vector<Lot> lots = make_lots(
      catalog, terms,
      terms.window ? catalog.in_window(WindowFinder(view).find()) : Range{0, catalog.size()});

  using Turn =
      std::tuple<double, int, int, int>;  // units a slot, the zone's size, the zone, its units
  std::priority_queue<Turn, std::vector<Turn>, std::greater<>> turns;
  for (int zone = 0; zone < std::ssize(zones); ++zone) {
    if (!zones[zone].slots.empty())
      turns.emplace(0, terms.zones.empty() ? 0 : terms.zones[zone].size(), zone, 0);
  }
  while (!turns.empty()) {
    const auto [each, size, zone, units] = turns.top();
    turns.pop();
    Lot* lot = best_lot(lots, zone);
    if (lot == nullptr) continue;
    --lot->left;
    ++lot->shares[zone];
    turns.emplace((units + 1.0) / static_cast<double>(zones[zone].slots.size()), size, zone,
                  units + 1);
  }
  for (const Lot& lot : lots) {
    auto next = lot.offers.begin();
    for (const auto& [zone, share] : lot.shares) {
      zones[zone].offers.insert(zones[zone].offers.end(), next, next + share);
      next += share;
    }
  }
  for (Zone& zone : zones) std::ranges::sort(zone.offers);
  return zones;
}

// Cuts a row of offers into runs. A range here is one of places in that row.
class Cutter {
 public:
  Cutter(const Catalog& catalog, std::span<const int> offers, bool even)
      : catalog_(catalog), offers_(offers), even_(even), clefts_(offers.size()) {
    for (size_t at = 1; at < offers.size(); ++at)
      clefts_[at] = cleft_between(offers[at - 1], offers[at]);
  }

  // There must be an offer for each slot.
  std::vector<Range> runs(int slots) && {
    std::vector<Range> homes = split({0, static_cast<int>(offers_.size())}, [&](int at) {
      return !catalog_.share_a_home(offers_[at - 1], offers_[at]);
    });
    // No slot may leave its -bwithin domain, so the smallest stay unused.
    if (std::ssize(homes) > slots) {
      std::ranges::stable_sort(homes, std::greater(), &Range::size);
      homes.resize(slots);
      std::ranges::sort(homes, {}, &Range::first);
    }
    for (const Part& part : apportion(homes, slots)) cut(part);
    return std::move(runs_);
  }

 private:
  struct Cleft {
    int depth = 0;              // of the smallest domain that has the offers on both sides
    bool parts_memory = false;  // they lie in different NUMA nodes or sockets
  };
  struct Part {
    Range offers;
    int slots;

    double each() const { return static_cast<double>(offers.size()) / slots; }
  };

  Cleft cleft_between(int left, int right) const {
    const std::span<const Domain> domains = catalog_.view().domains();
    Cleft cleft;
    for (int index = catalog_[right].domain; index > 0; index -= domains[index].up) {
      if (index <= catalog_[left].domain) {
        ++cleft.depth;
      } else {
        cleft.parts_memory |= (domains[index].levels & (bit(kNuma) | bit(kSocket))) != 0;
      }
    }
    return cleft;
  }

  static std::vector<Range> split(Range offers, const auto& is_edge) {
    std::vector<Range> pieces = {offers};
    for (int at = offers.first + 1; at < offers.end; ++at) {
      if (!is_edge(at)) continue;
      pieces.back().end = at;
      pieces.push_back({at, offers.end});
    }
    return pieces;
  }

  // Several domains to a slot, or several slots to a domain.
  static std::vector<Part> apportion(std::span<const Range> domains, int slots) {
    std::vector<Part> parts;
    const int64_t count = std::ssize(domains);
    const int64_t runs = std::min<int64_t>(count, slots);
    for (int64_t run = 0; run < runs; ++run) {
      const auto first_of = [&](int64_t which) { return (which * count + runs - 1) / runs; };
      parts.push_back({{domains[first_of(run)].first, domains[first_of(run + 1) - 1].end}, 1});
    }
    for (int64_t more = slots - runs; more > 0; --more) {
      ++std::ranges::max_element(parts, {}, [](const Part& part) {
          return Part{part.offers, part.slots + 1}.each();
        })->slots;
    }
    return parts;
  }

  void cut(Part part) {
    if (part.slots == 1) {
      runs_.push_back(part.offers);
    } else if (even_ || !cut_between_memories(part)) {
      cut_evenly(part);
    }
  }

  // Local memory is worth unequal shares, until one slot would have more than twice another's.
  bool cut_between_memories(Part part) {
    const std::span<const Cleft> inside =
        std::span(clefts_).subspan(part.offers.first + 1, part.offers.size() - 1);
    const Cleft& deepest = *std::ranges::min_element(inside, {}, &Cleft::depth);
    if (!deepest.parts_memory) return false;
    const std::vector<Part> parts = apportion(
        split(part.offers, [&](int at) { return clefts_[at].depth == deepest.depth; }), part.slots);
    const auto [least, most] = std::ranges::minmax(parts, {}, &Part::each);
    if (most.each() > 2 * least.each()) return false;
    for (const Part& each : parts) cut(each);
    return true;
  }

  // In two, at the deepest cleft that still lets all runs be equal, give or take one.
  void cut_evenly(Part part) {
    if (part.slots == 1) return cut(part);
    const int size = part.offers.size();
    const int base = size / part.slots;
    std::tuple<int, int> best{INT_MAX, 0};
    Part left{};
    for (int before = 1; before < size; ++before) {
      const int after = size - before;
      const int least = std::max((before + base) / (base + 1), part.slots - after / base);
      const int most = std::min(before / base, part.slots - (after + base) / (base + 1));
      const int at = part.offers.first + before;
      const std::tuple cost{clefts_[at].depth, std::abs(before - after)};
      if (least > most || cost > best) continue;
      best = cost;
      const auto fair = static_cast<int>((int64_t{before} * part.slots + size / 2) / size);
      left = {{part.offers.first, at}, std::clamp(fair, least, most)};
    }
    cut_evenly(left);
    cut_evenly({{left.offers.end, part.offers.end}, part.slots - left.slots});
  }

  const Catalog& catalog_;
  std::span<const int> offers_;
  bool even_;
  std::vector<Cleft> clefts_;  // before each offer
  std::vector<Range> runs_;
};

bool is_crowded(const Zone& zone) { return zone.offers.size() < zone.slots.size(); }

}  // namespace

std::vector<CpuSet> share_out(const View& view, const Terms& terms) {
  const Catalog catalog(view, terms.within, Catalog::Homes::kKept);
  const std::vector<Zone> zones = divide_between_zones(catalog, terms);
  if (std::ranges::any_of(zones, is_crowded)) return {};
  std::vector<CpuSet> slots(set_count(view.request()));
  for (const Zone& zone : zones) {
    if (zone.slots.empty()) continue;
    auto slot = zone.slots.begin();
    for (const Range run :
         Cutter(catalog, zone.offers, terms.even).runs(static_cast<int>(zone.slots.size()))) {
      CpuSet& cpus = slots[*slot++];
      for (int at = run.first; at < run.end; ++at) view.grant(catalog[zone.offers[at]], cpus);
    }
  }
  return slots;
}

std::vector<int> crowded_zones(const View& view, const Terms& terms) {
  const std::vector<Zone> zones =
      divide_between_zones(Catalog(view, terms.within, Catalog::Homes::kKept), terms);
  std::vector<int> crowded;
  for (int zone = 0; zone < std::ssize(zones); ++zone) {
    if (is_crowded(zones[zone])) crowded.push_back(zone);
  }
  return crowded;
}

}  // namespace bindd
