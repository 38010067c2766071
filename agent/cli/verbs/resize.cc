#include "agent/cli/verbs/grant_command.h"
#include "agent/cli/verbs/verbs.h"

namespace bindd::cli {

Verb resize_verb() {
  return {
      .name = "resize",
      .summary = "give a live job more or fewer CPUs",
      .usage = "-job ID REQUEST [-wait]",
      .description =
          "Changes a job's size while it runs. It keeps as many of its CPUs as it can, and\n"
          "grows into the nearest free ones. What the request leaves out stays as it was.\n"
          "A refusal changes nothing.",
      .example = "bindctl resize -job 42 -cores 8 -wait",
      .adapter_flags = "source counted",
      .command = make_command<GrantCommand<ResizeCall>>,
  };
}

}  // namespace bindd::cli
