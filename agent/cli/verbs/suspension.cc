#include "agent/cli/verbs/grant_command.h"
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
      .example = "bindctl suspend -job 42",
      .command = make_command<GrantCommand<SuspendCall>>,
  };
}

Verb resume_verb() {
  return {
      .name = "resume",
      .summary = "give a suspended job CPUs again",
      .usage = "-job ID",
      .description =
          "Gives a suspended job its own CPUs back if they are free, else moves it to\n"
          "others that fit its request, else refuses as busy.",
      .example = "bindctl resume -job 42",
      .command = make_command<GrantCommand<ResumeCall>>,
  };
}

}  // namespace bindd::cli
