#include "agent/cli/callers_gpus.h"
#include "agent/cli/output.h"
#include "agent/cli/surprises.h"
#include "agent/cli/verbs/verbs.h"

namespace bindd::cli {
namespace {

struct AcquireCommand : Command {
  AcquireCall call;

  void declare(Flags& flags) override {
    flags.add(job_field("the job's id").required(), call.job);
    flags.add(call,
              /*except=*/{"job", "run", "join", "slot", "rank", "brief", "detail", "visible_gpus",
                          "allowed_gpus"});
  }
  Result<int> run(const Invocation& invocation) override {
    warn_of_counts(call);
    BINDD_ASSIGN(const Grant grant, acquire(call, invocation));
    return print_grant(grant);
  }
};

}  // namespace

Verb acquire_verb() {
  return {
      .name = "acquire",
      .summary = "hold CPUs for a job",
      .usage = "-job ID [REQUEST] [flags]",
      .description =
          "Holds CPUs until they are released, even while the job has no process. The same\n"
          "call again gives the same grant.",
      .example = "bindctl acquire -job 42 -cores 2 -slots 4 -ttl 8h",
      .adapter_flags =
          "source uid attempt cgroup cpus overlap counted counted_unit implicit gpus reservation",
      .command = make_command<AcquireCommand>,
  };
}

}  // namespace bindd::cli
