#include "agent/base/file.h"
#include "agent/cli/callers_gpus.h"
#include "agent/cli/exec.h"
#include "agent/cli/output.h"
#include "agent/cli/surprises.h"
#include "agent/cli/verbs/grant_command.h"
#include "agent/cli/verbs/verbs.h"
#include "agent/client/enter_grant.h"
#include "agent/client/launcher.h"

namespace bindd::cli {
namespace {

PartialRequest all_there_is() {
  PartialRequest request;
  request.give(RequestKey::kCores) = {.amount = kAll, .either_kind = true};
  request.give(RequestKey::kGpus).gpus = kAll;
  request.give(RequestKey::kSoft).soft = true;
  return request;
}

struct RankCommand : Command {
  AcquireCall call{.run = true, .rank = true};
  bool explain = false;
  std::optional<bool> all_gpus;

  void declare(Flags& flags) override {
    flags.add(job_field("the launch's binding, if not one that is named after the launcher"),
              call.job);
    flags.add(kRequestFields, call.request);
    flags.add({"wait", "", "queue while the host is busy"}, call.wait);
    flags.add(duration_field("timeout", "give up queueing after this long"), call.timeout);
    flags.add({"all_gpus", "", "let each rank see all the launch's GPUs (under torchrun)"},
              all_gpus);
    flags.add({"explain", "", "have the first rank on each host print the layout"}, explain);
  }

  Result<int> run(const Invocation& invocation) override {
    const std::vector<std::string>& command = invocation.operands;
    if (command.empty() && !explain) return invalid("rank needs a command after --, or -explain");
    BINDD_TRY(check_timeout(call));
    BINDD_ASSIGN(const std::optional<Launch> found, find_launch());
    const Launch launch = found.value_or(Launch{.ranks = call.request->slots});
    BINDD_TRY(take_part_in(launch));
    call.detail = prints_json || (explain && launch.rank == 0);
    const Result<std::string> file =
        command.empty() ? std::string() : find_command(command.front());
    if (!file) return report_failed_start(file.error());

    BINDD_ASSIGN(Grant grant, acquire_from(launch.cpus, invocation));
    warn_of_ignored_request(grant);
    // The nearest GPUs may be another job's.
    if (grant.devices && grant.gpus.empty() && call.request->near.empty())
      std::erase_if(*grant.devices, [](const DeviceInfo& device) { return device.kind == "gpu"; });
    if (command.empty())
      return launch.rank == 0 ? print_answer(grant, layout_table(grant, "RANK")) : 0;
    if (explain && launch.rank == 0) write_all(STDERR_FILENO, layout_table(grant, "RANK"));
    BINDD_TRY(adopt_memory_policy(grant));
    const bool sees_all = all_gpus.value_or(launch.picks_gpu_by_rank);
    if (sees_all && launch.picks_gpu_by_rank && launch.rank == 0)
      warn_of_too_few_gpus(grant, launch.ranks);
    adopt_environment(grant, call.slot, sees_all ? GpusShown::kAllSlots : GpusShown::kOwn);
    adopt_openmp_settings(grant, call.slot);
    if (std::exchange(prints_json, false)) BINDD_TRY(print_json(grant));  // only one object
    return report_failed_start(become(*file, command));
  }

  Result<> take_part_in(const Launch& launch) {
    if (call.request.has(RequestKey::kSlots) && call.request->slots != launch.ranks) {
      return invalid(fmt::format("-slots: the launcher starts {} on this host, not {}",
                                 launch.ranks, call.request->slots));
    }
    call.request.fill_gaps_from(all_there_is());
    call.request.give(RequestKey::kSlots).slots = launch.ranks;
    call.slot = launch.rank;
    // A lone rank has nobody to meet, though several may start under one launcher's variables.
    if (launch.ranks == 1) return Done{};
    if (call.job.empty()) call.job = launch.id;
    call.pid = launch.launcher;
    return Done{};
  }

  // A user's agent grants only what is in its caller's mask, which the launcher may have narrowed.
  Result<Grant> acquire_from(const CpuSet& cpus, const Invocation& invocation) const {
    const CpuSet before = own_mask();
    set_own_mask(before | cpus);
    Result<Grant> grant = acquire(call, invocation);
    const bool is_confined = grant && grant->is_bound() && grant->instance == Instance::kSet &&
                             grant->enforcement != Enforcement::kNone;
    if (!is_confined) set_own_mask(before);
    return grant;
  }
};

}  // namespace

Verb rank_verb() {
  return {
      .name = "rank",
      .summary = "run one rank of a parallel launch on its own cores and GPUs",
      .usage = "[REQUEST] [-explain] -- COMMAND...",
      .description =
          "Goes between mpirun, mpiexec, srun or torchrun and the program. The ranks on a\n"
          "host share one binding, and each becomes the command in the slot of its local\n"
          "rank.",
      .operands = Operands::kCommand,
      .example = "mpirun -n 8 bindctl rank -- ./solver",
      .default_request = "-cores all -bgpus all -bsoft",
      .command = make_command<RankCommand>,
  };
}

}  // namespace bindd::cli
