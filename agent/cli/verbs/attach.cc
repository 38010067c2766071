#include "agent/cli/agent.h"
#include "agent/cli/flags.h"
#include "agent/cli/output.h"
#include "agent/cli/verbs/verbs.h"

DEFINE_bool(in_place, false, "confine the cgroup that the process is in, and do not move it");
DEFINE_bool(mask_only, false, "set affinity masks, and touch no cgroup");

namespace bindd::cli {
namespace {

Result<int> attach(const Invocation& /*invocation*/) {
  return call_about_job("Attach", {"pid", "slot", "in_place", "cgroup", "mask_only"});
}

}  // namespace

Verb attach_verb() {
  return {
      .name = "attach",
      .summary = "bind a running process to a job's CPUs",
      .usage = "-job ID -pid PID [-slot K] [flags]",
      .description = "Binds a running process, all its threads and its descendants.",
      .flags = job_flags({{"pid", "PID", "the process to bind", /*required=*/true},
                          {"slot", "K"},
                          {"in_place"},
                          {"cgroup", "PATH", "with -in_place, confine this ancestor instead"},
                          {"mask_only"}}),
      .example = "bindctl attach -job 42 -pid $$",
      .main = attach,
  };
}

}  // namespace bindd::cli
