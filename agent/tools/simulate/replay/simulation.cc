#include "agent/tools/simulate/replay/simulation.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <queue>

#include "agent/base/layout.h"
#include "agent/base/text.h"
#include "agent/service/admit/policy.h"
#include "agent/tools/simulate/replay/cluster.h"
#include "agent/tools/simulate/replay/meter.h"

namespace bindd {
namespace {

constexpr int64_t kJobsPerReport = 1024;
constexpr Milliseconds kEndOfTime = INT64_MAX / 2;

Result<PartialRequest> request_of(const Scenario& scenario, const Candidate& candidate,
                                  PartialRequest own) {
  own.fill_gaps_from(candidate.request);
  own.override_with(candidate.forced);
  BINDD_ASSIGN(Spec spec, apply_policy(scenario.site.config(), {own}));
  return std::move(spec.request);
}

void report_waits(std::vector<Milliseconds>& waits, Outcome& outcome) {
  if (waits.empty()) return;
  double total = 0;
  for (const Milliseconds wait : waits) total += static_cast<double>(wait);
  outcome.mean_wait = std::llround(total / static_cast<double>(waits.size()));
  const auto percentile = [&](size_t percent) {
    const auto rank = waits.begin() + static_cast<ptrdiff_t>((waits.size() * percent - 1) / 100);
    std::nth_element(waits.begin(), rank, waits.end());
    return *rank;
  };
  outcome.median_wait = percentile(50);
  outcome.p95_wait = percentile(95);
  outcome.longest_wait = percentile(100);
}

class Simulation {
 public:
  Simulation(const Scenario& scenario, const Trace& trace, const Candidate& candidate, bool alike)
      : scenario_(scenario),
        trace_(trace),
        candidate_(candidate),
        meter_(scenario.idle, scenario.hosts),
        cluster_(scenario.site, meter_, scenario.hosts, alike, scenario.dispatch),
        now_(trace.jobs.front().submit),
        outcome_{.name = candidate.name, .unsplit_wait = candidate.unsplit_wait} {}

  Result<Outcome> run(const Progress& progress) && {
    int64_t done = 0;
    for (const TraceJob& job : trace_.jobs) {
      submit(job);
      if (now_ > kEndOfTime) return invalid("the trace takes millions of years to run");
      if (progress && ++done % kJobsPerReport == 0) progress(done);
    }
    while (!endings_.empty()) run_until(endings_.top().time);
    outcome_.placed = std::ssize(waits_);
    outcome_.decisions = cluster_.decisions();
    report_waits(waits_, outcome_);
    meter_.report(outcome_);
    return std::move(outcome_);
  }

 private:
  struct Ending {
    Milliseconds time;
    Piece piece;

    bool operator>(const Ending& other) const { return time > other.time; }
  };

  void submit(const TraceJob& job) {
    const Result<SimulatedDemand>& demand = demand_of(job);
    if (!demand) {
      const Error& error = demand.error();
      outcome_.unplaced.add(error.is_refusal() ? "does not fit an idle host" : "an invalid request",
                            job.line, error.message);
    } else if (const int hosts = demand->whole_hosts + (demand->rest ? 1 : 0);
               hosts > scenario_.hosts) {
      outcome_.unplaced.add("larger than the cluster", job.line,
                            "needs " + count_of(hosts, "host"));
    } else {
      run_until(std::max(now_, job.submit));
      start(job, *demand);
    }
  }

  const Result<SimulatedDemand>& demand_of(const TraceJob& job) {
    constexpr size_t kMostRemembered = 16384;
    const std::pair key(job.request, job.cpus);
    if (const auto known = demands_.find(key); known != demands_.end()) return known->second;
    if (demands_.size() == kMostRemembered) demands_.clear();
    const Result<PartialRequest> text =
        request_of(scenario_, candidate_, trace_.requests[job.request]);
    return demands_
        .emplace(key, text ? make_demand(scenario_.idle, *text, job.cpus, scenario_.counted)
                           : text.error())
        .first->second;
  }

  // The job fits an idle cluster, so while it does not fit, some other job has yet to end.
  std::vector<Piece> wait_for_room(const SimulatedDemand& demand, std::string_view id) {
    std::vector<Piece> pieces;
    while ((pieces = cluster_.start(demand, id)).empty()) run_until(endings_.top().time);
    return pieces;
  }

  // As under the select plugin, a job of several hosts does not wait. Waiting cannot help a job
  // that its own request splits on an idle host, as `spread` does.
  bool would_wait(const SimulatedDemand& demand, const CpuSet& cpus) const {
    if (demand.whole_hosts > 0) return false;
    const CoreKind kind = demand.rest->request->unit.kind;
    return meter_.rank(cpus, kind).is_split() &&
           !meter_.rank(demand.rest_when_idle, kind).is_split();
  }

  void start(const TraceJob& job, const SimulatedDemand& demand) {
    const std::string id = fmt::to_string(job.line);
    std::vector<Piece> pieces = wait_for_room(demand, id);
    const Milliseconds deadline = now_ + candidate_.unsplit_wait;
    while (now_ < deadline && would_wait(demand, pieces.front().binding->cpus())) {
      cluster_.finish(pieces.front());
      run_until(endings_.empty() ? deadline : std::min(deadline, endings_.top().time));
      pieces = wait_for_room(demand, id);
    }

    const CoreKind kind = (demand.rest ? demand.rest : demand.whole)->request->unit.kind;
    bool splits_l3 = false;
    bool crosses_sockets = false;
    for (const Piece piece : pieces) {
      const Rank rank = meter_.rank(piece.binding->cpus(), kind);
      splits_l3 |= rank.excess_caches > 0;
      crosses_sockets |= rank.excess_sockets > 0;
      meter_.add_jobs(piece.host, piece.binding->cpus(), 1);
      endings_.push({now_ + job.runtime, piece});
    }
    waits_.push_back(now_ - job.submit);

    const CpuSet& cpus = pieces.front().binding->cpus();
    const CpuSet first_core =
        scenario_.idle.topology().whole_cores(CpuSet::range(cpus.first(), cpus.first()));
    if (pieces.size() == 1 && first_core.contains(cpus)) return;
    ++outcome_.multi_core;
    if (splits_l3) ++outcome_.split_l3;
    if (crosses_sockets) ++outcome_.crossed_sockets;
  }

  void run_until(Milliseconds time) {
    while (!endings_.empty() && endings_.top().time <= time) {
      const auto [end, piece] = endings_.top();
      endings_.pop();
      advance_to(end);
      meter_.add_jobs(piece.host, piece.binding->cpus(), -1);
      cluster_.finish(piece);
    }
    advance_to(time);
  }

  void advance_to(Milliseconds time) { meter_.let_pass(time - std::exchange(now_, time)); }

  const Scenario& scenario_;
  const Trace& trace_;
  const Candidate& candidate_;
  Meter meter_;
  SimulatedCluster cluster_;
  Milliseconds now_;
  std::priority_queue<Ending, std::vector<Ending>, std::greater<>> endings_;
  std::map<std::pair<int, int>, Result<SimulatedDemand>> demands_;
  std::vector<Milliseconds> waits_;
  Outcome outcome_;
};

}  // namespace

Scenario Scenario::of(Host host, Config config, int hosts) {
  config.enabled = true;
  config.observe = false;
  const Site site(std::move(config), {.host = std::move(host)});
  return {site, site.with_held(site.state().host.held), hosts};
}

Result<> check_candidate(const Scenario& scenario, const Candidate& candidate) {
  BINDD_ASSIGN(const PartialRequest text, request_of(scenario, candidate, {}));
  const Result<SimulatedDemand> demand = make_demand(scenario.idle, text, 1, scenario.counted);
  if (!demand && !demand.error().is_refusal()) return demand.error();
  return Done{};
}

Result<Outcome> simulate(const Scenario& scenario, const Trace& trace, const Candidate& candidate,
                         const Progress& progress) {
  BINDD_ASSIGN(const PartialRequest common, request_of(scenario, candidate, {}));
  // With a fixed number of slots, a larger job has larger slots, and is not simply more of them.
  const bool alike = trace.requests.size() == 1 && !common.has(RequestKey::kSlots);
  return Simulation(scenario, trace, candidate, alike).run(progress);
}

}  // namespace bindd
