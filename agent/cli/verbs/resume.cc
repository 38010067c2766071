#include "agent/cli/agent.h"
#include "agent/cli/flags.h"
#include "agent/cli/output.h"
#include "agent/cli/verbs/verbs.h"

namespace bindd::cli {

Verb resume_verb() {
  return {
      .name = "resume",
      .summary = "give a suspended job CPUs again",
      .usage = "-job ID",
      .description =
          "Gives a suspended job its own CPUs back if they are free, else moves it to\n"
          "others that fit its request, else refuses as busy.",
      .flags = job_flags(),
      .example = "bindctl resume -job 42",
      .main = [](const Invocation&) { return call_about_job("Resume"); },
  };
}

}  // namespace bindd::cli
