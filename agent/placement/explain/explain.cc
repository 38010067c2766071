#include "agent/placement/explain/explain.h"

#include "agent/base/layout.h"
#include "agent/base/text.h"
#include "agent/placement/explain/wording.h"
#include "agent/placement/search.h"
#include "agent/placement/view/window.h"

namespace bindd {
namespace {

using Stages = std::vector<ExplainedStage>;

// A comparison is one more placement, which every other caller has to wait for.
constexpr int kMostCpusCompared = 1024;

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

// What the filter stage rules out, apart from the request's own -bfilter.
void explain_limits(const Occupancy& occupancy, const Request& request, const Scope& scope,
                    Stages& stages) {
  if (scope.also_busy != nullptr) {
    stages.push_back({"reserved", name_cpus(*scope.also_busy) + ", for a reservation"});
  }
  if (scope.pool != nullptr) stages.push_back({"parent", "only " + name_cpus(*scope.pool)});
  if (request.allowed) stages.push_back({"allowed", "only " + name_cpus(*request.allowed)});
  if (const CpuSet masked = occupancy.masked().to_cpus(occupancy.topology()); !masked.empty()) {
    stages.push_back({"site", "the site's filter masks " + name_cpus(masked)});
  }
  if (is_kept_from_gpus(occupancy, request, scope)) {
    stages.push_back({"site", "the site keeps cores beside each free GPU (cores_per_gpu)"});
  }
}

std::vector<int> core_order(const View& view) {
  std::vector<int> order;
  for (const Domain& domain : view.domains()) {
    if (domain.is_core()) order.push_back(view.topology().cpu_order()[domain.first]);
  }
  return order;
}

CpuSet cpus_in(const View& view, Range window) {
  CpuSet cpus;
  for (const Domain& domain : view.domains().subspan(window.first, window.size())) {
    if (!domain.is_core()) continue;
    for (int at = domain.first; at < domain.end; ++at) cpus.insert(view.topology().cpu_order()[at]);
  }
  return cpus;
}

std::string describe_window(const View& view, Range window) {
  const Request& request = view.request();
  return fmt::format("{}{}{}, with {}", window_options(request),
                     set_count(request) > 1 ? ", for the first slot: " : ": ",
                     window.empty() ? "empty" : spell(view, window),
                     count_units(view.topology(), request, view.count_offers(window), "free"));
}

void explain_narrowing(const View& view, CpuSet left, Stages& stages) {
  const Request& request = view.request();
  if (!request.sort.empty()) {
    stages.push_back({"sort", spell(view, view.everything()), left, core_order(view)});
  }
  if (has_window(request)) {
    const Range window = WindowFinder(view).find();
    const CpuSet inside = left & cpus_in(view, window);
    stages.push_back({"window", describe_window(view, window), inside});
    if (set_count(request) == 1) left = inside;
  }
  if (request.within != 0) {
    stages.push_back(
        {"within", fmt::format("each slot inside one {}",
                               level_name(view.topology().level_for(request.within)))});
  }
  if (unknown_device(view.topology(), request) == nullptr) {
    CpuSet near;
    for (const CpuSet& zone : strict_terms(view.topology(), request).zones) {
      stages.push_back({"near", name_cpus(zone)});
      near |= zone;
    }
    if (!near.empty()) stages.back().cpus = left &= near;
  }
  if (const std::optional<CpuSet> preferred = preferred_cpus(view)) {
    stages.push_back({"prefer", name_cpus(*preferred) + " first", left & *preferred});
  }
}

// "1 socket and 2 L3 caches", leaving out the levels of which the host has only one.
std::string footprint(const Topology& topology, const CpuSet& cpus) {
  std::vector<std::string> counts;
  for (const char letter : {'S', 'N', 'X'}) {
    int all = 0;
    int touched = 0;
    for (const Topology::Node& node : topology.nodes()) {
      if (node.letter != letter) continue;
      ++all;
      if (topology.cpus_of(node).intersects(cpus)) ++touched;
    }
    if (all > 1) counts.push_back(count_of(touched, level_name(level_of(letter))));
  }
  if (counts.size() < 2) return join(counts, "");
  return fmt::format("{} and {}", join(std::span(counts).first(counts.size() - 1), ", "),
                     counts.back());
}

std::string_view rule_of(const Request& request) {
  if (request.core_parts > 0) return "the job takes the free cores of its share of the pool";
  if (request.amount == kAll)
    return "all divides every free unit among the slots, in whole domains where possible";
  switch (request.strategy) {
    case Strategy::kTight:
      return "tight takes the units that touch the fewest domains and fill those domains best, so "
             "that whole domains stay free";
    case Strategy::kSpread:
      return "spread goes at each level to the domain where the job has the fewest units, and in a "
             "tie to the least busy domain";
    case Strategy::kPack:
      break;
  }
  return "pack takes the first free units, in the map's order";
}

// The strategy's rule and what came of it, beside what another would have made of the same host.
std::string describe_choice(const Occupancy& occupancy, const Request& request, const Scope& scope,
                            const CpuSet& chosen) {
  const std::string touched = footprint(occupancy.topology(), chosen);
  if (touched.empty()) return std::string(rule_of(request));
  std::string text = fmt::format("{}. The grant lies in {}", rule_of(request), touched);
  if (chosen.size() > kMostCpusCompared) return text;
  Request other = request;
  other.strategy = request.strategy == Strategy::kPack ? Strategy::kTight : Strategy::kPack;
  if (const Decision rival = place(occupancy, other, scope); rival.granted()) {
    if (const std::string its = footprint(occupancy.topology(), rival.cpus); its != touched) {
      text += fmt::format("; {} would take {}", to_string(other.strategy), its);
    }
  }
  return text;
}

void explain_gpus(const Topology& topology, const Decision& decision, CpuSet left, Stages& stages) {
  GpuSet gpus;
  for (const GpuSet& of_slot : decision.gpus) gpus |= of_slot;
  if (gpus.empty()) return;
  CpuSet local;
  for (const int gpu : gpus) local |= topology.gpu(gpu).cpus;
  stages.push_back(
      {"near",
       fmt::format("{}, chosen for having free CPUs nearby and for lying close together; {}",
                   name_gpus(gpus), cpus_are(local, "local")),
       left &= local});
}

void explain_outcome(const Occupancy& occupancy, const Request& request, const Scope& scope,
                     const CpuSet& left, Stages& stages) {
  const Decision decision = place(occupancy, request, scope);
  if (!decision.granted()) {
    stages.push_back({decision.outcome == Decision::Outcome::kBusy ? "busy" : "never",
                      refusal_reason(occupancy, request, scope, decision, {})});
    return;
  }
  explain_gpus(occupancy.topology(), decision, left, stages);
  if (!decision.relaxed.empty()) stages.push_back({"relaxed", join(decision.relaxed, ", ")});
  if (!decision.cpus.empty()) {
    stages.push_back({"strategy", describe_choice(occupancy, request, scope, decision.cpus)});
  }
  stages.push_back({"grant",
                    fmt::format("{}, {}", occupancy.topology().to_string(decision.cpus),
                                name_cpus(decision.cpus)),
                    decision.cpus});
}

}  // namespace

Stages explain(const Occupancy& occupancy, const Request& request, const Scope& scope) {
  const Topology& topology = occupancy.topology();
  CpuSet left = topology.cpus() - occupancy.held();
  Stages stages{{"host", topology.to_string(occupancy.held()), left}};
  if (const CpuSet withheld = occupancy.withheld(); !withheld.empty()) {
    stages.push_back({"withheld", name_cpus(withheld), left -= withheld});
  }
  stages.push_back({"counters", fmt::format("{} needed, {} free",
                                            count_units(topology, request, units_needed(request)),
                                            occupancy.available(request))});
  if (request.gpus != 0) {
    stages.push_back({"gpus", name_gpus(free_gpus(topology, scope, Load::kPresent)) + " free"});
  }
  explain_limits(occupancy, request, scope, stages);
  if (auto busy = busy_for(occupancy, request, scope, Load::kPresent)) {
    const CpuSet busy_cpus = busy->to_cpus(topology);
    left -= busy_cpus;
    if (busy_cpus != occupancy.held()) {
      stages.push_back({"filter", topology.to_string(busy_cpus), left});
    }
    explain_narrowing(View(occupancy, request, *busy), left, stages);
  }
  explain_outcome(occupancy, request, scope, left, stages);
  return stages;
}

}  // namespace bindd
