#include "agent/cli/verbs/grant_command.h"
#include "agent/cli/verbs/verbs.h"

namespace bindd::cli {

Verb attach_verb() {
  return {
      .name = "attach",
      .summary = "bind a running process to a job's CPUs",
      .usage = "-job ID -pid PID [-slot K] [flags]",
      .description = "Binds a running process, all its threads and its descendants.",
      .example = "bindctl attach -job 42 -pid $$",
      .adapter_flags = "source in_place cgroup mask_only",
      .command = make_command<GrantCommand<AttachCall>>,
  };
}

}  // namespace bindd::cli
