#include "agent/cli/callers_gpus.h"
#include "agent/cli/exec.h"
#include "agent/cli/output.h"
#include "agent/cli/surprises.h"
#include "agent/cli/verbs/verbs.h"
#include "agent/client/enter_grant.h"

namespace bindd::cli {
namespace {

struct RunCommand : Command {
  AcquireCall call{.run = true};
  bool omp = false;

  void declare(Flags& flags) override {
    flags.add(job_field("the job to make or to join (run-PID)"), call.job);
    flags.add(call, /*except=*/{"job", "attempt", "ttl", "pid", "cgroup", "overlap", "run", "rank",
                                "brief", "detail", "visible_gpus", "allowed_gpus"});
    flags.add({"omp", "", "set OMP_NUM_THREADS and OMP_PLACES, unless they are set"}, omp);
  }

  Result<int> run(const Invocation& invocation) override {
    if (invocation.operands.empty()) return invalid("run needs a command after --");
    warn_of_counts(call);
    warn_of_container_engine(invocation.operands, call);
    BINDD_TRY(call.check());
    const Result<std::string> file = find_command(invocation.operands.front());
    if (!file) return report_failed_start(file.error());

    call.detail = omp;
    BINDD_ASSIGN(const Grant grant, acquire(call, invocation));
    BINDD_TRY(check_container_joins(invocation.operands, call, grant));
    warn_of_ignored_request(grant);
    BINDD_TRY(adopt_memory_policy(grant));
    adopt_environment(grant, call.slot);
    if (omp) adopt_openmp_settings(grant, call.slot, /*wants_places=*/true);
    if (std::exchange(prints_json, false)) BINDD_TRY(print_json(grant));  // only one object
    return report_failed_start(become(*file, invocation.operands));
  }
};

}  // namespace

Verb run_verb() {
  return {
      .name = "run",
      .summary = "run a command on CPUs of its own",
      .usage = "[REQUEST] [-job ID] [-wait] -- COMMAND...",
      .description =
          "Acquires CPUs, binds itself to them and becomes the command. The binding ends\n"
          "with the command's last process. The command joins a job that acquire or a\n"
          "scheduler made. If another run has the id, it gets CPUs of its own, as ID.2.",
      .operands = Operands::kCommand,
      .example =
          "bindctl run -cores 4 -- ./solver input.dat\n"
          "bindctl run -bunit l3 -wait -- ./solver input.dat\n"
          "bindctl run -cores 8 -bgpus 1 -- ./train",
      .adapter_flags = "source uid cpus counted counted_unit implicit gpus reservation",
      .command = make_command<RunCommand>,
  };
}

}  // namespace bindd::cli
