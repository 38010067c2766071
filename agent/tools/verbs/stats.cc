#include "agent/cli/output.h"
#include "agent/cli/verbs/verbs.h"
#include "agent/tools/stats/views.h"

namespace bindd::cli {
namespace {

struct StatsCommand : Command {
  bool prometheus = false;
  Path output;

  void declare(Flags& flags) override {
    flags.add({"prometheus", "", "print metrics in Prometheus's text format"}, prometheus);
    flags.add({"output", "FILE", "replace this file in one step, and print nothing"}, output);
  }

  Result<int> run(const Invocation& invocation) override {
    if (prometheus && prints_json) return invalid("choose one of -prometheus and -json");
    BINDD_ASSIGN(Agent agent, invocation.connect());
    BINDD_ASSIGN(const Statistics counts, agent.call(StatsCall{}));
    if (prints_json) return write_to(output, encode(counts) + '\n');
    if (!prometheus) return write_to(output, stats_text(counts));
    BINDD_ASSIGN(const HostStatus status, agent.call(HostStatusCall{}));
    return write_to(output, prometheus_text(counts, status));
  }
};

}  // namespace

Verb stats_verb() {
  return {
      .name = "stats",
      .summary = "count requests, refusals and their latency",
      .usage = "[-prometheus] [-output FILE]",
      .description =
          "Shows the requests since the agent started by outcome, the stage at which each\n"
          "refused one was turned away, and a histogram of the time that they took.",
      .example = "bindctl stats -prometheus",
      .command = make_command<StatsCommand>,
  };
}

}  // namespace bindd::cli
