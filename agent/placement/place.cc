// A request goes through these stages, and the first that can refuse it does:
//
//   counters   more units than are available anywhere; no thread is looked at
//   filter     its filter and pools make more threads busy           (view.h)
//   sort       the tree is reordered, once                           (sort.h)
//   gpus       each slot gets its GPUs, and with them a zone of CPUs  (gpu_choice.h)
//   window     each slot gets a range of the sorted tree             (window.h)
//   scan       the strategy picks from the units in that range       (picker.h)
#include "agent/placement/place.h"

#include "agent/placement/devices/core_share.h"
#include "agent/placement/devices/gpu_choice.h"
#include "agent/placement/search.h"
#include "agent/placement/view/view.h"
#include "agent/placement/view/window.h"

namespace bindd {
namespace {

using Outcome = Decision::Outcome;
using Stage = Decision::Stage;

bool is_narrowed(const Occupancy& occupancy, const Request& request, const Scope& scope) {
  return !request.filter.empty() || request.allowed || scope.pool != nullptr ||
         is_kept_from_gpus(occupancy, request, scope);
}

bool fits_idle_host(const Occupancy& occupancy, const Request& request, const Scope& scope) {
  const std::optional<Bitmap> busy = busy_for(occupancy, request, scope, Load::kIdle);
  if (!busy) return false;
  const View view(occupancy, request, *busy);
  Terms terms = request.soft ? Terms{} : strict_terms(view.topology(), request);
  terms.window = false;
  if (wants_gpus(view.topology(), request, scope)) {
    const GpuSet pool = free_gpus(view.topology(), scope, Load::kIdle);
    if (pool.size() < gpus_needed(view.topology(), request, scope)) return false;
    if (!request.soft) return !choose_gpus(occupancy, view, scope, terms, pool).empty();
  }
  return fits(view, std::move(terms));
}

Decision refuse(const Occupancy& occupancy, const Request& request, const Scope& scope,
                Stage stage) {
  const bool counters_decide = !is_narrowed(occupancy, request, scope) && request.within == 0 &&
                               request.near.empty() && request.gpus == 0;
  const bool possible = units_needed(request) <= occupancy.capacity(request) &&
                        (counters_decide || fits_idle_host(occupancy, request, scope));
  return {possible ? Outcome::kBusy : Outcome::kNever, stage};
}

Stage failing_stage(const Occupancy& occupancy, const View& view, const Scope& scope) {
  const Request& request = view.request();
  if (view.count_offers(view.everything()) < units_needed(request)) {
    return is_narrowed(occupancy, request, scope) ? Stage::kFilter : Stage::kScan;
  }
  Terms terms = strict_terms(view.topology(), request);
  return std::exchange(terms.window, false) && fits(view, terms) ? Stage::kWindow : Stage::kScan;
}

// Most requests: no device has a say, and there is no second attempt.
bool takes_one_attempt(const Request& request) {
  return request.gpus == 0 && request.near.empty() && !request.soft && !request.prefer &&
         !request.prefer_idle && !request.either_kind;
}

// Fills in the slots and their GPUs, or leaves the decision without slots.
void search_near_gpus(const Occupancy& occupancy, const View& view, const Scope& scope,
                      const GpuSet& avoided, Decision& decision) {
  const Topology& topology = view.topology();
  Terms terms = strict_terms(topology, view.request());
  if (wants_gpus(topology, view.request(), scope)) {
    const GpuSet free = free_gpus(topology, scope, Load::kPresent) - avoided;
    if (free.size() < gpus_needed(topology, view.request(), scope)) return;
    decision.gpus = choose_gpus(occupancy, view, scope, terms, free);
    if (decision.gpus.empty()) return;
    terms = near_gpus(topology, terms, decision.gpus);
  }
  if (view.request().core_parts > 0)
    return search_in_share(occupancy, view, scope, terms, decision);
  search(view, std::move(terms), decision);
}

// A GPU that is in use outside bindd is granted only if the request does not fit without it.
Decision search_on_idle_gpus_first(const Occupancy& occupancy, const View& view,
                                   const Scope& scope) {
  GpuSet avoided;
  if (scope.gpus_in_use != nullptr && chooses_gpus(view.request()))
    avoided = *scope.gpus_in_use & free_gpus(view.topology(), scope, Load::kPresent);
  for (;; avoided.erase(avoided.first())) {
    Decision decision;
    search_near_gpus(occupancy, view, scope, avoided, decision);
    if (avoided.empty() || is_complete(view, decision.slots)) return decision;
  }
}

Decision scan(const Occupancy& occupancy, const Request& request, const Scope& scope,
              const Bitmap& busy) {
  const View view(occupancy, request, busy);
  // The counters know nothing of pools and filters, and only pack fails quickly by itself.
  if (request.strategy != Strategy::kPack && &busy != &occupancy.busy() &&
      view.count_offers(view.everything()) < units_needed(request)) {
    return refuse(occupancy, request, scope, failing_stage(occupancy, view, scope));
  }
  Decision decision;
  if (takes_one_attempt(request)) {
    decision.slots = attempt(view, {request.strategy, request.within, has_window(request)});
  } else {
    decision = search_on_idle_gpus_first(occupancy, view, scope);
  }
  if (!is_complete(view, decision.slots)) {
    return refuse(occupancy, request, scope, failing_stage(occupancy, view, scope));
  }
  decision.cpus = decision.slots.front();
  for (const CpuSet& slot : std::span(decision.slots).subspan(1)) decision.cpus |= slot;
  return decision;
}

}  // namespace

Decision place(const Occupancy& occupancy, const Request& request, const Scope& scope) {
  if (request.amount == 0) return {};
  if (lacks_hardware(occupancy.topology(), request)) return {Outcome::kNever, Stage::kFilter};
  if (units_needed(request) > occupancy.available(request)) {
    return refuse(occupancy, request, scope, Stage::kCounters);
  }
  if (!is_narrowed(occupancy, request, scope) && scope.also_busy == nullptr)
    return scan(occupancy, request, scope, occupancy.busy());
  const std::optional<Bitmap> busy = busy_for(occupancy, request, scope, Load::kPresent);
  return busy ? scan(occupancy, request, scope, *busy) : Decision{Outcome::kNever, Stage::kFilter};
}

}  // namespace bindd
