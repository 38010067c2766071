#include "agent/cli/agent.h"
#include "agent/cli/flags.h"
#include "agent/cli/output.h"
#include "agent/cli/verbs/verbs.h"

namespace bindd::cli {

Verb suspend_verb() {
  return {
      .name = "suspend",
      .summary = "lend a stopped job's CPUs to others",
      .usage = "-job ID",
      .description =
          "Frees the CPUs of a job and its children until 'resume'. Stopping the processes\n"
          "is the caller's task.",
      .flags = job_flags(),
      .example = "bindctl suspend -job 42",
      .main = [](const Invocation&) { return call_about_job("Suspend"); },
  };
}

}  // namespace bindd::cli
