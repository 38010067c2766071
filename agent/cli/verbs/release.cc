#include "agent/base/text.h"
#include "agent/cli/output.h"
#include "agent/cli/verbs/verbs.h"

namespace bindd::cli {
namespace {

struct ReleaseCommand : Command {
  ReleaseCall call;

  void declare(Flags& flags) override { flags.add(call); }
  Result<int> run(const Invocation& invocation) override {
    BINDD_ASSIGN(const Released answer, invocation.call(call));
    if (!prints_json && !answer.warning.empty()) warn(answer.warning);
    if (!prints_json && answer.state == ReleaseState::kLingering) {
      warn(fmt::format(
          "job {} is lingering: its CPUs stay held until its processes end, or until -force",
          quote(call.job.id)));
    }
    return print_answer(answer, "");
  }
};

}  // namespace

Verb release_verb() {
  return {
      .name = "release",
      .summary = "end a binding or a reservation",
      .usage = "-job ID [-grant N] [-force]",
      .description =
          "Ends a binding and its children. CPUs that still have the job's processes on\n"
          "them stay held until those end. An unknown job is not an error.",
      .example = "bindctl release -job 42",
      .adapter_flags = "source grant",
      .command = make_command<ReleaseCommand>,
  };
}

}  // namespace bindd::cli
