#include "agent/placement/explain.h"

#include "agent/base/text.h"
#include "agent/placement/search.h"
#include "agent/placement/window.h"
#include "agent/placement/wording.h"

namespace bindd {
namespace {

using Stages = std::vector<ExplainedStage>;

// The sorted string of the domains in `window`, with busy threads in lowercase.
std::string spell(const View& view, Range window) {
  std::string text;
  for (const Domain& domain : view.domains().subspan(window.first, window.size())) {
    const bool busy = view.busy().all(domain);
    text += busy ? to_lower(domain.name()) : std::string(domain.name());
    if (!domain.is_core() || threads_of(domain).size() == 1) continue;
    for (int at = domain.first; at < domain.end; ++at) text += view.busy().test(at) ? 't' : 'T';
  }
  return text;
}

std::string describe_window(const View& view) {
  const Request& request = view.request();
  const Range window = WindowFinder(view).find();
  return fmt::format("{}{}{}, with {}", window_options(request),
                     set_count(request) > 1 ? ", for the first slot: " : ": ",
                     window.empty() ? "empty" : spell(view, window),
                     count_units(view.topology(), request, view.count_offers(window), "free"));
}

void explain_narrowing(const View& view, Stages& stages) {
  const Request& request = view.request();
  if (!request.sort.empty()) stages.push_back({"sort", spell(view, view.everything())});
  if (has_window(request)) stages.push_back({"window", describe_window(view)});
  if (request.within != 0) {
    stages.push_back(
        {"within", fmt::format("each slot inside one {}",
                               level_name(view.topology().level_for(request.within)))});
  }
  if (unknown_device(view.topology(), request) == nullptr) {
    for (const CpuSet& zone : strict_terms(view.topology(), request).zones) {
      stages.push_back({"near", name_cpus(zone)});
    }
  }
  if (const std::optional<CpuSet> preferred = preferred_cpus(view)) {
    stages.push_back({"prefer", name_cpus(*preferred) + " first"});
  }
}

void explain_outcome(const Occupancy& occupancy, const Request& request, const Scope& scope,
                     Stages& stages) {
  const Decision decision = place(occupancy, request, scope);
  if (!decision.granted()) {
    stages.push_back({decision.outcome == Decision::Outcome::kBusy ? "busy" : "never",
                      refusal_reason(occupancy, request, scope, decision, {})});
    return;
  }
  if (!decision.relaxed.empty()) stages.push_back({"relaxed", join(decision.relaxed, ", ")});
  stages.push_back({"grant", fmt::format("{}, {}", occupancy.topology().to_string(decision.cpus),
                                         name_cpus(decision.cpus))});
}

}  // namespace

Stages explain(const Occupancy& occupancy, const Request& request, const Scope& scope) {
  const Topology& topology = occupancy.topology();
  Stages stages{{"host", topology.to_string(occupancy.held())}};
  if (const CpuSet withheld = occupancy.withheld(); !withheld.empty()) {
    stages.push_back({"withheld", name_cpus(withheld)});
  }
  stages.push_back({"counters", fmt::format("{} needed, {} free",
                                            count_units(topology, request, units_needed(request)),
                                            occupancy.available(request))});
  if (request.gpus != 0) {
    stages.push_back({"gpus", name_gpus(free_gpus(topology, scope, Load::kPresent)) + " free"});
  }
  if (auto busy = busy_for(occupancy, request, scope, Load::kPresent)) {
    const CpuSet busy_cpus = busy->to_cpus(topology);
    if (busy_cpus != occupancy.held()) stages.push_back({"filter", topology.to_string(busy_cpus)});
    explain_narrowing(View(occupancy, request, *busy), stages);
  }
  explain_outcome(occupancy, request, scope, stages);
  return stages;
}

}  // namespace bindd
