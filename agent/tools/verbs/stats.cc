#include "agent/cli/agent.h"
#include "agent/cli/flags.h"
#include "agent/cli/verbs/verbs.h"
#include "agent/tools/destination.h"
#include "agent/tools/stats/views.h"

DEFINE_bool(prometheus, false, "print metrics in Prometheus's text format");
DEFINE_string(output, "", "replace this file in one step, and print nothing");

namespace bindd::cli {
namespace {

Result<int> stats(const Invocation& /*invocation*/) {
  if (FLAGS_prometheus && FLAGS_json) return invalid("choose one of -prometheus and -json");
  BINDD_ASSIGN(Agent agent, Agent::connect());
  BINDD_ASSIGN(const json::object counts, agent.call("Stats", {}));
  if (FLAGS_json) return write_to(FLAGS_output, json::serialize(counts) + '\n');
  if (!FLAGS_prometheus) return write_to(FLAGS_output, stats_text(counts));
  BINDD_ASSIGN(const json::object status, agent.call("Status", {}));
  return write_to(FLAGS_output, prometheus_text(counts, status));
}

}  // namespace

Verb stats_verb() {
  return {
      .name = "stats",
      .summary = "count requests, refusals and their latency",
      .usage = "[-prometheus] [-output FILE]",
      .description =
          "Shows the requests since the agent started by outcome, the stage at which each\n"
          "refused one was turned away, and a histogram of the time that they took.",
      .flags = {{"prometheus"}, {"output", "FILE"}},
      .example = "bindctl stats -prometheus",
      .main = stats,
  };
}

}  // namespace bindd::cli
