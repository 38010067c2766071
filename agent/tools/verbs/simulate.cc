#include "agent/base/clock.h"
#include "agent/base/file.h"
#include "agent/base/layout.h"
#include "agent/base/text.h"
#include "agent/cli/output.h"
#include "agent/cli/verbs/verbs.h"
#include "agent/discovery/discover.h"
#include "agent/service/site.h"
#include "agent/tools/host_query.h"
#include "agent/tools/simulate/report.h"

namespace bindd::cli {
namespace {

constexpr int kMostHosts = 100'000;

struct SimulateOptions {
  Path topology;
  int hosts = 1;
  Path trace;
  std::optional<std::string> compare;
  std::optional<Path> svg;
  std::optional<CpuUnit> counted_unit;
  std::optional<Dispatch> dispatch;
  std::vector<Milliseconds> unsplit_waits;
  std::optional<Path> config;
  PartialRequest request;

  static void fields(auto& self, auto&& field) {
    field(Field(kTopologyField).required(), self.topology);
    field(Field{"hosts", "N", "how many hosts of this -topology the cluster has (1)"}.within(
              1, kMostHosts),
          self.hosts);
    field(Field{"trace", "FILE", "the job history, or - for standard input"}.required(),
          self.trace);
    field({"compare", "[LIST]", "strategies and policies to try (pack,tight,spread)"},
          self.compare);
    field({"svg", "[FILE]", "plot the results, into FILE or on standard output"}, self.svg);
    field({"counted_unit", "core|thread",
           "what the history counts as a CPU; by default what its scheduler counts"},
          self.counted_unit);
    field({"dispatch", "count|fit|best",
           "take the first host that fits (count), the first host where the job is not split, or "
           "the best host"},
          self.dispatch);
    field({"unsplit_wait", "DURATIONS", "how long a job waits for an unsplit place, as in 0,1m,5m",
           Field::Form::kDuration},
          self.unsplit_waits);
    field({"config", "FILE", "apply this site's policies, filter and reserved CPUs"}, self.config);
    field(kRequestFields, self.request);
  }
};

// Tells on standard error how a run of more than a second is going.
class ProgressLine {
 public:
  ~ProgressLine() {
    if (on_terminal_) write_all(STDERR_FILENO, kWipeLine);
  }

  // A terminal's line is rewritten in place. A log gets a new line now and then.
  void show(std::string_view text) {
    if (steady_now() < due_) return;
    on_terminal_ = isatty(STDERR_FILENO) == 1;
    due_ = steady_now() + (on_terminal_ ? 200 : 10'000);
    if (!on_terminal_) return warn(text);
    write_all(STDERR_FILENO, fmt::format("{}{}", kWipeLine, text));
  }

 private:
  static constexpr std::string_view kWipeLine = "\r\x1b[K";

  Milliseconds due_ = steady_now() + 1000;
  bool on_terminal_ = false;
};

struct Counting {
  CountedUnit unit;
  std::string_view reason;
};

// Slurm and PBS count threads unless a site tells them otherwise. The agent's adapters for PBS and
// Grid Engine go by scheduler_cpu, so a site's configuration decides for those two.
Counting counting_of(const Trace& trace, const Config& config, const SimulateOptions& options) {
  const bool follows_site = trace.format == "pbs" || trace.format == "gridengine";
  if (options.counted_unit) return {options.counted_unit, ", as -counted_unit says"};
  if (trace.has_slurm_cpus) return {CpuUnit::kThread, ", as Slurm counts by default"};
  if (follows_site && options.config) return {config.scheduler_cpu, ", as scheduler_cpu says"};
  if (trace.format == "pbs") return {CpuUnit::kThread, ", as PBS counts by default"};
  return {std::nullopt, ", or for a thread by a job that asks for threads"};
}

Result<Scenario> read_scenario(SimulateOptions& options) {
  BINDD_ASSIGN(const Host host, load_host(options.topology.string()).context("-topology"));
  BINDD_ASSIGN(Config config,
               options.config ? load_config(options.config->string()) : default_config());
  const HostState state{.host = host};
  BINDD_TRY(check_config(config, state));
  if (options.unsplit_waits.empty() && config.slurm.unsplit_wait > 0) {
    options.unsplit_waits = {config.slurm.unsplit_wait};
  }
  // Only the select plugin lets a job wait, so the rest is done as that plugin does it too.
  const bool as_select_plugin = !options.unsplit_waits.empty();
  if (as_select_plugin && !config.defaults.has(RequestKey::kStrategy)) {
    BINDD_TRY(config.defaults.set("bstrategy", "tight"));
  }
  Scenario scenario = Scenario::of(host, config, options.hosts);
  scenario.dispatch =
      options.dispatch.value_or(as_select_plugin ? Dispatch::kBest : Dispatch::kCount);
  return scenario;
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
                                               const SimulateOptions& options) {
  const PartialRequest& request = options.request;
  std::vector<Candidate> candidates;
  if (!options.compare) {
    candidates.push_back({request.empty() ? "default" : printable(request.to_string()), request});
    BINDD_TRY(check_candidate(scenario, candidates.back()));
    return candidates;
  }
  const std::string_view list = trim(*options.compare);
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

std::vector<Candidate> with_each_wait(std::vector<Candidate> candidates,
                                      const SimulateOptions& options) {
  if (options.unsplit_waits.empty()) return candidates;
  std::vector<Candidate> waiting;
  for (const Candidate& candidate : candidates) {
    for (const Milliseconds wait : options.unsplit_waits) {
      Candidate& added = waiting.emplace_back(candidate);
      added.unsplit_wait = wait;
      if (options.unsplit_waits.size() == 1) continue;
      added.name =
          fmt::format("{} {}", options.compare ? candidate.name : "wait", format_duration(wait));
    }
  }
  return waiting;
}

Result<Trace> load_trace(const std::string& path, ProgressLine& progress) {
  const auto report = [&](int64_t lines) { progress.show(fmt::format("read {} lines", lines)); };
  if (path == "-") return read_trace(STDIN_FILENO, report).context("standard input");
  BINDD_ASSIGN(const UniqueFd file, open_to_read(path));
  return read_trace(file.get(), report).context(printable(path));
}

Result<int> present(const Study& study, const std::optional<Path>& svg) {
  if (svg) {
    BINDD_TRY(write_to(*svg, report_svg(study)));
    if (is_standard_output(*svg)) return 0;
  }
  return print_answer(report_json(study), report_text(study));
}

Result<int> simulate_cluster(SimulateOptions options) {
  if (prints_json && options.svg && is_standard_output(*options.svg)) {
    return invalid("-json takes standard output, so the plot needs a file: -svg FILE");
  }
  BINDD_ASSIGN(Scenario scenario, read_scenario(options));
  BINDD_ASSIGN(const auto candidates, read_candidates(scenario, options));
  std::optional<ProgressLine> progress(std::in_place);
  BINDD_ASSIGN(const Trace trace, load_trace(options.trace, *progress));

  const auto [unit, reason] = counting_of(trace, scenario.site.config(), options);
  scenario.counted = unit;
  Study study{scenario, trace,
              fmt::format("Each CPU of the history is taken for a {}{}.",
                          to_string(unit.value_or(CpuUnit::kCore)), reason),
              options.compare || options.unsplit_waits.size() > 1};
  for (const Candidate& candidate : with_each_wait(candidates, options)) {
    const auto show = [&](int64_t jobs) {
      progress->show(fmt::format("{}: {} of {}", candidate.name, jobs,
                                 count_of(std::ssize(trace.jobs), "job")));
    };
    BINDD_ASSIGN(Outcome outcome, simulate(scenario, trace, candidate, show));
    study.outcomes.push_back(std::move(outcome));
  }
  progress.reset();
  return present(study, options.svg);
}

struct SimulateCommand : Command {
  SimulateOptions options;

  void declare(Flags& flags) override { flags.add(options); }
  Result<int> run(const Invocation& /*invocation*/) override { return simulate_cluster(options); }
};

}  // namespace

Verb simulate_verb() {
  return {
      .name = "simulate",
      .summary = "replay a job history on a described cluster",
      .usage = "-topology SOURCE -hosts N -trace FILE [REQUEST]",
      .description =
          "Replays a history in virtual time through the agent's own policy, placement and\n"
          "ledger. It reads the output of sacct, the accounting files of PBS, Torque and\n"
          "Grid Engine, the Standard Workload Format, and JSON lines such as\n"
          "{\"submit\":0,\"runtime\":60,\"cpus\":4}. Jobs start in order, without backfill, on\n"
          "the first host that fits; one larger than a host takes several. A job is one\n"
          "slot, unless -bamount or -slots divides it. With -unsplit_wait, jobs are placed\n"
          "as by the Slurm select plugin. It needs no agent.",
      .example = "bindctl simulate -topology node.xml -hosts 40 -trace jobs.swf -compare",
      .command = make_command<SimulateCommand>,
  };
}

}  // namespace bindd::cli
