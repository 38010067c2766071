#include "agent/base/text.h"
#include "agent/cli/output.h"
#include "agent/cli/verbs/verbs.h"

namespace bindd::cli {
namespace {

std::string fit_text(const HostFit& fit) {
  std::string text;
  for (size_t i = 0; i < std::min(fit.available.size(), fit.capacity.size()); ++i) {
    const auto& [measure, capacity] = fit.capacity[i];
    if (capacity == 0) continue;
    text += labelled_line(measure, fmt::format("{} of {}", fit.available[i].second, capacity));
  }
  return text + labelled_line("unsplit", fit.unsplit.empty() ? "none" : fit.unsplit.to_string());
}

struct FitCommand : Command {
  bool watch = false;

  void declare(Flags& flags) override {
    flags.add({"watch", "", "show the answer again after every change"}, watch);
  }

  // Watching ends when the connection does, so that a publisher learns at once that the agent is
  // gone.
  Result<int> run(const Invocation& invocation) override {
    BINDD_ASSIGN(Agent agent, invocation.connect());
    Result<HostFit> fit = agent.call(FitCall{}, /*more=*/watch);
    if (fit) agent.client().set_timeout(std::nullopt);
    for (; fit; fit = agent.client().receive<HostFit>()) {
      BINDD_TRY(print_answer(*fit, fit_text(*fit) + (watch ? "\n" : "")));
      if (!watch) return 0;
    }
    return fit.error();
  }
};

}  // namespace

Verb fit_verb() {
  return {
      .name = "fit",
      .summary = "say what fits on this host, for a scheduler",
      .usage = "[-watch]",
      .description =
          "Counts the available units of each kind, and the most in one domain: C_in_X is\n"
          "cores in one L3 cache. \"unsplit\" lists the numbers of cores that could be\n"
          "granted without an extra L3 cache or socket.",
      .example = "bindctl fit -json -watch",
      .command = make_command<FitCommand>,
  };
}

}  // namespace bindd::cli
