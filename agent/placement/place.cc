// A request goes through these stages, and the first that can refuse it does:
//
//   counters   more units than are available anywhere; no thread is looked at
//   filter     its filter and pools make more threads busy           (view.h)
//   sort       the tree is reordered, once                           (sort.h)
//   window     each slot gets a range of the sorted tree             (window.h)
//   scan       the strategy picks from the units in that range       (picker.h)
#include "agent/placement/place.h"

#include "agent/placement/search.h"
#include "agent/placement/view.h"

namespace bindd {
namespace {

using Outcome = Decision::Outcome;
using Stage = Decision::Stage;

bool is_narrowed(const Request& request, const Scope& scope) {
  return !request.filter.empty() || request.allowed || scope.pool != nullptr;
}

bool fits_idle_host(const Occupancy& occupancy, const Request& request, const Scope& scope) {
  const std::optional<Bitmap> busy = busy_for(occupancy, request, scope.pool, occupancy.masked());
  if (!busy) return false;
  Terms terms = request.soft ? Terms{} : strict_terms(occupancy.topology(), request);
  terms.window = false;
  return fits(View(occupancy, request, *busy), std::move(terms));
}

Decision refuse(const Occupancy& occupancy, const Request& request, const Scope& scope,
                Stage stage) {
  const bool counters_decide =
      !is_narrowed(request, scope) && request.within == 0 && request.near.empty();
  const bool possible = units_needed(request) <= occupancy.capacity(request.unit) &&
                        (counters_decide || fits_idle_host(occupancy, request, scope));
  return {possible ? Outcome::kBusy : Outcome::kNever, stage};
}

Stage failing_stage(const View& view, const Scope& scope) {
  const Request& request = view.request();
  if (view.count_offers(view.everything()) < units_needed(request)) {
    return is_narrowed(request, scope) ? Stage::kFilter : Stage::kScan;
  }
  Terms terms = strict_terms(view.topology(), request);
  return std::exchange(terms.window, false) && fits(view, terms) ? Stage::kWindow : Stage::kScan;
}

Decision scan(const Occupancy& occupancy, const Request& request, const Scope& scope,
              const Bitmap& busy) {
  const View view(occupancy, request, busy);
  Decision decision;
  if (!search(view, decision)) return refuse(occupancy, request, scope, failing_stage(view, scope));
  decision.cpus = decision.slots.front();
  for (const CpuSet& slot : std::span(decision.slots).subspan(1)) decision.cpus |= slot;
  return decision;
}

}  // namespace

Decision place(const Occupancy& occupancy, const Request& request, const Scope& scope) {
  if (request.amount == 0) return {};
  if (unknown_device(occupancy.topology(), request) != nullptr)
    return {Outcome::kNever, Stage::kFilter};
  if (units_needed(request) > occupancy.available(request.unit)) {
    return refuse(occupancy, request, scope, Stage::kCounters);
  }
  if (!is_narrowed(request, scope) && scope.also_busy == nullptr)
    return scan(occupancy, request, scope, occupancy.busy());
  const std::optional<Bitmap> busy =
      busy_for(occupancy, request, scope.pool, held_in(occupancy, scope));
  return busy ? scan(occupancy, request, scope, *busy) : Decision{Outcome::kNever, Stage::kFilter};
}

}  // namespace bindd
