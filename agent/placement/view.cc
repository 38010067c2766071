#include "agent/placement/view.h"

#include "agent/placement/filter.h"

namespace bindd {
namespace {

// No pool could have a withheld thread, so lying outside one does not make it busy.
void add_outside(const Occupancy& occupancy, const CpuSet& pool, Bitmap& busy) {
  Bitmap outside = occupancy.grantable(CoreKind::kPower);
  outside |= occupancy.grantable(CoreKind::kEfficiency);
  outside -= Bitmap(occupancy.topology(), pool);
  busy |= outside;
}

}  // namespace

std::optional<Bitmap> busy_for(const Occupancy& occupancy, const Request& request,
                               const CpuSet* pool, Bitmap held) {
  if (!apply_filter(occupancy.topology(), request.filter, held)) return std::nullopt;
  if (pool != nullptr) add_outside(occupancy, *pool, held);
  if (request.allowed) add_outside(occupancy, *request.allowed, held);
  return held;
}

Bitmap held_in(const Occupancy& occupancy, const Scope& scope) {
  Bitmap held = occupancy.busy();
  if (scope.also_busy != nullptr) held |= Bitmap(occupancy.topology(), *scope.also_busy);
  return held;
}

View::View(const Occupancy& occupancy, const Request& request, const Bitmap& busy)
    : topology_(occupancy.topology()),
      request_(request),
      busy_(busy),
      grantable_(occupancy.grantable(request.unit.kind)),
      level_(topology_.level_for(request.unit.level)),
      domains_(topology_.domains()) {
  if (request.sort.empty()) return;
  sorted_ = sort_domains(domains_, request.sort, busy_);
  domains_ = {sorted_.get(), domains_.size()};
}

Range View::cores_of(const Offer& offer) const {
  const auto granted = [&](int index) {
    return domains_[index].is_core() && grantable_.any(domains_[index]);
  };
  Range cores{offer.domain, offer.domain + domains_[offer.domain].size};
  if (cores.size() == 1) return cores;
  while (!granted(cores.first)) ++cores.first;
  while (!granted(cores.end - 1)) --cores.end;
  return cores;
}

int View::count_offers(Range window) const {
  int count = 0;
  for_each_offer(window, [&](const Offer&) {
    ++count;
    return true;
  });
  return count;
}

}  // namespace bindd
