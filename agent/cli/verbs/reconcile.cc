#include "agent/cli/job_list.h"
#include "agent/cli/output.h"
#include "agent/cli/verbs/verbs.h"

namespace bindd::cli {
namespace {

struct ReconcileCommand : Command {
  ReconcileCall call;
  std::optional<Path> jobs_from;

  void declare(Flags& flags) override {
    flags.add(call, /*except=*/{"jobs"});
    flags.add(kJobsFromField, jobs_from);
  }

  Result<int> run(const Invocation& invocation) override {
    BINDD_ASSIGN(const JobList list, JobList::read(invocation.operands, jobs_from));
    BINDD_ASSIGN(Agent agent, invocation.connect());
    BINDD_ASSIGN(const HostStatus host, agent.call(HostStatusCall{}));
    BINDD_ASSIGN(call.jobs, list.ids(host, call.source));
    BINDD_ASSIGN(const Reconciled answer, agent.call(call));
    return print_lists(answer);
  }
};

}  // namespace

Verb reconcile_verb() {
  return {
      .name = "reconcile",
      .summary = "release the bindings of jobs that a scheduler no longer has",
      .usage = "-source NAME [-grace SECONDS] [-jobs_from FILE] [ID...]",
      .description =
          "Takes the ids of a scheduler's live jobs, and releases its other bindings. Live\n"
          "jobs that the agent does not know are reported, and show in 'status'.",
      .operands = Operands::kWords,
      .example = "squeue -hw node1 -o %A >ids && bindctl reconcile -source slurm -jobs_from ids",
      .command = make_command<ReconcileCommand>,
  };
}

}  // namespace bindd::cli
