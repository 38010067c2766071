#include "agent/base/text.h"
#include "agent/cli/agent.h"
#include "agent/cli/flags.h"
#include "agent/cli/output.h"
#include "agent/cli/verbs/verbs.h"

DEFINE_int64(grant, 0, "only if this is still the job's grant number");
DEFINE_bool(force, false, "move surviving processes off the CPUs");

namespace bindd::cli {
namespace {

Result<int> release(const Invocation& /*invocation*/) {
  BINDD_ASSIGN(json::object parameters, job_parameters({"grant", "force"}));
  BINDD_ASSIGN(const json::object answer, call_agent("Release", std::move(parameters)));
  if (!FLAGS_json && text_at(answer, "state") == "lingering") {
    warn(fmt::format(
        "job {} is lingering: its CPUs stay held until its processes end, or until -force",
        quote(FLAGS_job)));
  }
  return print_answer(answer, "");
}

}  // namespace

Verb release_verb() {
  return {
      .name = "release",
      .summary = "end a binding or a reservation",
      .usage = "-job ID [-grant N] [-force]",
      .description =
          "Ends a binding and its children. CPUs that still have the job's processes on\n"
          "them stay held until those end. An unknown job is not an error.",
      .flags = job_flags({{"grant", "N"}, {"force"}}),
      .example = "bindctl release -job 42",
      .main = release,
  };
}

}  // namespace bindd::cli
