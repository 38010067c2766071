#include "agent/base/file.h"
#include "agent/base/text.h"
#include "agent/cli/flags.h"
#include "agent/cli/output.h"
#include "agent/cli/verbs/verbs.h"
#include "agent/discovery/discover.h"
#include "agent/service/site.h"
#include "agent/tools/destination.h"
#include "agent/tools/progress.h"
#include "agent/tools/simulate/report.h"

DEFINE_string(hosts, "1", "how many such hosts the cluster has (1)");
DEFINE_string(trace, "", "the job history, or - for standard input");
DEFINE_string(compare, "", "strategies and policies to try (pack,tight,spread)");
DECLARE_string(counted_unit);

namespace bindd::cli {
namespace {

constexpr int kMostHosts = 100'000;

Result<CountedUnit> counted_unit() {
  if (!given("counted_unit")) return CountedUnit::kByRequest;
  const std::string word = to_lower(trim(FLAGS_counted_unit));
  if (word == "core") return CountedUnit::kCore;
  if (word == "thread") return CountedUnit::kThread;
  return invalid(fmt::format("-counted_unit: {} is not core or thread", quote(FLAGS_counted_unit)));
}

Result<Scenario> read_scenario() {
  BINDD_ASSIGN(const int64_t hosts, parse_integer(FLAGS_hosts, 1, kMostHosts).context("-hosts"));
  BINDD_ASSIGN(const CountedUnit counted, counted_unit());
  BINDD_ASSIGN(const Host host, load_host(FLAGS_topology).context("-topology"));
  BINDD_ASSIGN(const Config config, given("config") ? load_config(FLAGS_config) : default_config());
  const HostState state{.host = host};
  BINDD_TRY(check_config(config, state));
  return Scenario{Site(config, state).with_held(host.held), static_cast<int>(hosts), config,
                  counted};
}

// A strategy, a policy, or a request in its one-word form.
Result<PartialRequest> request_named(std::string_view name) {
  PartialRequest request;
  if (name.find('=') != std::string_view::npos) {
    BINDD_TRY(request.set("binding", name));
  } else if (!request.set("bstrategy", name)) {
    BINDD_TRY(request.set("bpolicy", name));
  }
  return request;
}

Result<std::vector<Candidate>> read_candidates(const Scenario& scenario,
                                               const PartialRequest& request) {
  std::vector<Candidate> candidates;
  if (!given("compare")) {
    candidates.push_back({request.empty() ? "default" : printable(request.to_string()), request});
    BINDD_TRY(check_candidate(scenario, candidates.back()));
    return candidates;
  }
  const std::string_view list = trim(FLAGS_compare);
  for (const std::string_view piece : split(list.empty() ? "pack,tight,spread" : list, ',')) {
    const std::string_view name = trim(piece);
    if (name.empty()) continue;
    BINDD_ASSIGN(PartialRequest forced, request_named(name).context("-compare"));
    candidates.push_back({printable(name), request, std::move(forced)});
    BINDD_TRY(check_candidate(scenario, candidates.back()).context("-compare"));
  }
  if (candidates.empty()) return invalid("-compare: name strategies or policies, as in pack,tight");
  return candidates;
}

Result<Trace> load_trace(ProgressLine& progress) {
  const auto report = [&](int64_t lines) { progress.show(fmt::format("read {} lines", lines)); };
  if (FLAGS_trace == "-") return read_trace(STDIN_FILENO, report).context("standard input");
  BINDD_ASSIGN(const UniqueFd file, open_to_read(FLAGS_trace));
  return read_trace(file.get(), report).context(printable(FLAGS_trace));
}

Result<int> present(const Study& study) {
  if (given("svg")) {
    BINDD_TRY(write_to(FLAGS_svg, report_svg(study)));
    if (is_standard_output(FLAGS_svg)) return 0;
  }
  return print_answer(report_json(study), report_text(study));
}

Result<int> simulate_cluster(const Invocation& invocation) {
  if (FLAGS_json && given("svg") && is_standard_output(FLAGS_svg)) {
    return invalid("-json takes standard output, so the plot needs a file: -svg FILE");
  }
  BINDD_ASSIGN(const Scenario scenario, read_scenario());
  BINDD_ASSIGN(const auto candidates, read_candidates(scenario, invocation.request));
  std::optional<ProgressLine> progress(std::in_place);
  BINDD_ASSIGN(const Trace trace, load_trace(*progress));

  Study study{scenario, trace, {}, given("compare")};
  for (const Candidate& candidate : candidates) {
    const auto show = [&](int64_t jobs) {
      progress->show(fmt::format("{}: {} of {} jobs", candidate.name, jobs, trace.jobs.size()));
    };
    BINDD_ASSIGN(Outcome outcome, simulate(scenario, trace, candidate, show));
    study.outcomes.push_back(std::move(outcome));
  }
  progress.reset();
  return present(study);
}

}  // namespace

Verb simulate_verb() {
  return {
      .name = "simulate",
      .summary = "replay a job history on a described cluster",
      .usage = "-topology SOURCE -hosts N -trace FILE [REQUEST]",
      .description =
          "Replays a history in virtual time through the agent's own policy, placement and\n"
          "ledger. It reads the Standard Workload Format, the output of sacct -P, and JSON\n"
          "lines such as {\"submit\":0,\"runtime\":60,\"cpus\":4}. Jobs start in order, without\n"
          "backfill, on the first host that fits; one larger than a host takes several.\n"
          "A job is one slot, unless -bamount or -slots divides it. It needs no agent.",
      .flags = {{.name = "topology", .value_name = "SOURCE", .required = true},
                {"hosts", "N"},
                {.name = "trace", .value_name = "FILE", .required = true},
                {"compare", "[LIST]"},
                {"svg", "[FILE]", "plot the results, into FILE or on standard output"},
                {"counted_unit", "core|thread",
                 "what the history counts (core; thread with -bunit T)"},
                {"config", "FILE", "apply this site's policies, filter and reserved CPUs"}},
      .takes_request = true,
      .example = "bindctl simulate -topology node.xml -hosts 40 -trace jobs.swf -compare",
      .main = simulate_cluster,
  };
}

}  // namespace bindd::cli
