#include <algorithm>

#include "agent/base/environment.h"
#include "agent/base/file.h"
#include "agent/base/layout.h"
#include "agent/cli/callers_gpus.h"
#include "agent/cli/exec.h"
#include "agent/cli/output.h"
#include "agent/cli/surprises.h"
#include "agent/cli/verbs/verbs.h"
#include "agent/client/enter_grant.h"
#include "agent/client/launcher.h"

namespace bindd::cli {
namespace {

// With srun --gpus-per-task or --gpu-bind, a task sees its own GPUs and cannot learn the others'.
bool has_own_gpus(const Launch& launch, const GpusInSight& sight) {
  return launch.ranks > 1 && sight.visible && !sight.visible->empty() &&
         sight.entries < launch.step_gpus;
}

// What a launch means by the keys that its request leaves out.
PartialRequest defaults_for(const Launch& launch, const GpusInSight& sight) {
  PartialRequest request;
  request.give(RequestKey::kCores) = {.amount = kAll, .either_kind = true, .core_parts = 1};
  request.give(RequestKey::kSoft).soft = true;
  Request& gpus = request.give(RequestKey::kGpus);
  gpus.gpus = kAll;
  gpus.gpu_deal = sight.per_device > 1 ? GpuDeal::kCards : GpuDeal::kAuto;
  const auto pool = sight.visible ? std::ssize(*sight.visible) : sight.reachable.size();
  if (has_own_gpus(launch, sight)) {
    gpus.core_parts = launch.ranks;
    // Slurm may give one GPU to several tasks, and then no task can hold it.
    if (sight.entries * launch.ranks > launch.step_gpus) gpus.gpus = 0;
    gpus.gpu_deal = GpuDeal::kAll;
  } else if (launch.is_pytorch && sight.per_device > 1 && pool >= launch.ranks * sight.per_device) {
    gpus.gpus = sight.per_device;
    gpus.gpu_deal = GpuDeal::kAll;
  } else if (launch.is_pytorch) {
    gpus.gpu_deal = GpuDeal::kEach;
  }
  return request;
}

// Puts a brief answer in the usual form, with an empty layout for the other slots.
Result<> unfold(Grant& grant, int slot) {
  if (!grant.layout || grant.slot_list.empty()) return Done{};
  for (const std::string_view list : split(grant.slot_list, ';')) {
    BINDD_ASSIGN(grant.slots.emplace_back(), CpuSet::parse(list));
  }
  const auto own = std::min<ptrdiff_t>(slot, std::ssize(grant.slots) - 1);
  grant.layout->insert(grant.layout->begin(), own, SlotLayout{});
  return Done{};
}

struct RankCommand : Command {
  AcquireCall call{.run = true, .slot = 0, .rank = true};
  bool explain = false;
  bool omp = false;
  std::optional<bool> all_gpus;
  Launch launch;
  GpusInSight sight;

  void declare(Flags& flags) override {
    flags.add(
        job_field("the id of the launch's binding; by default it is named after the launcher"),
        call.job);
    flags.add(kRequestFields, call.request);
    flags.add({"wait", "", "queue while the host is busy"}, call.wait);
    flags.add(duration_field("timeout", "give up queueing after this long"), call.timeout);
    flags.add(kPriorityField, call.priority);
    flags.add({"all_gpus", "", "let each rank see all the launch's GPUs (under torchrun)"},
              all_gpus);
    flags.add({"omp", "", "bind an OpenMP thread to each core, by OMP_PLACES"}, omp);
    flags.add({"explain", "", "have the first rank on each host print the layout"}, explain);
  }

  Result<int> run(const Invocation& invocation) override {
    const std::vector<std::string>& command = invocation.operands;
    if (command.empty() && !explain) return invalid("rank needs a command after --, or -explain");
    BINDD_TRY(find_own_launch());
    const Result<std::string> file =
        command.empty() ? std::string() : find_command(command.front());
    if (!file) return report_failed_start(file.error());

    BINDD_ASSIGN(const Grant grant, acquire_slot(invocation));
    warn_of_ignored_request(grant);
    const bool explains = explain && call.slot == 0;
    const std::string table = explains ? layout_table(grant, "RANK", launch.rank) : "";
    if (command.empty()) return explains ? print_answer(grant, table) : 0;
    write_all(STDERR_FILENO, table);
    BINDD_TRY(adopt_memory_policy(grant));
    adopt_environment(grant, call.slot, gpus_to_show(grant));
    adopt_openmp_settings(grant, call.slot, omp);
    if (std::exchange(prints_json, false)) BINDD_TRY(print_json(grant));  // only one object
    return report_failed_start(become(*file, command));
  }

  Result<> find_own_launch() {
    std::optional<int> slots;
    if (call.request.has(RequestKey::kSlots)) slots = call.request->slots;
    BINDD_ASSIGN(const std::optional<Launch> found, find_launch(slots));
    launch = found.value_or(Launch{.ranks = call.request->slots});
    if (slots.value_or(launch.ranks) == launch.ranks) return Done{};
    return invalid(fmt::format("-slots: the launcher starts {} on this host, not {}",
                               count_of(launch.ranks, "rank"), *slots));
  }

  // The ranks share one binding, unless each has GPUs of its own. Each such rank takes its part of
  // the cores alone. A lone rank has nobody to meet, though several may start under one launcher.
  void take_part(AcquireCall& own, const PartialRequest& asked) const {
    own.request = asked;
    own.request.fill_gaps_from(defaults_for(launch, sight));
    const bool is_apart = has_own_gpus(launch, sight);
    own.request.give(RequestKey::kSlots).slots = is_apart ? 1 : launch.ranks;
    own.slot = is_apart ? 0 : launch.rank;
    const bool sees_all = all_gpus.value_or(launch.picks_gpu_by_rank) && !sight.reachable.empty();
    own.brief = !prints_json && !(explain && own.slot == 0) && !sees_all;
    if (is_apart) {
      if (!own.job.empty()) own.job += fmt::format(".{}", launch.rank);
      if (!asked.has(RequestKey::kNear)) (void)own.request.set("bnear", own.visible_gpus);
      // With srun -c each rank is owed an equal part. Otherwise the other GPUs keep their shares.
      own.allowed_gpus.reset();
      if (!environment("SLURM_CPUS_PER_TASK").empty()) {
        own.allowed_gpus.emplace();
        for (const int gpu : *sight.visible) own.allowed_gpus->insert(gpu);
      }
    } else if (launch.ranks > 1) {
      if (own.job.empty()) own.job = launch.id;
      own.pid = launch.launcher;
    }
  }

  // A user's agent grants only what is in its caller's mask, which the launcher may have narrowed.
  Result<Grant> acquire_slot(const Invocation& invocation) {
    const CpuSet before = own_mask();
    set_own_mask(before | launch.cpus);
    const PartialRequest asked = call.request;
    call.request.fill_gaps_from(defaults_for(launch, sight));
    Result<Grant> grant = acquire(call, invocation, [&](AcquireCall& own, const GpusInSight& seen) {
      sight = seen;
      take_part(own, asked);
      call = own;
    });
    const bool is_confined = grant && grant->is_bound() && grant->instance == Instance::kSet &&
                             grant->enforcement != Enforcement::kNone;
    if (!is_confined) set_own_mask(before);
    if (grant && call.brief) {
      BINDD_TRY(unfold(*grant, *call.slot));
    }
    return grant;
  }

  GpusShown gpus_to_show(const Grant& grant) const {
    if (has_own_gpus(launch, sight)) return GpusShown::kInherited;
    const auto is_hidden = [&](const DeviceInfo& device) {
      return device.gpu && sight.visible && std::ranges::count(*sight.visible, *device.gpu) == 0;
    };
    if (!grant.gpus.empty() && grant.devices && std::ranges::any_of(*grant.devices, is_hidden)) {
      warn(
          "the ranks inherit different lists of GPUs, so this rank keeps its own GPUs, which the "
          "launch does not hold; set the list once, before the launcher");
      return GpusShown::kInherited;
    }
    if (!all_gpus.value_or(launch.picks_gpu_by_rank)) return GpusShown::kOwn;
    const auto devices = (std::ssize(grant.gpus) + sight.per_device - 1) / sight.per_device;
    if (launch.picks_gpu_by_rank && launch.rank == 0 && devices > 0 && devices < launch.ranks) {
      warn(
          "there are more ranks than GPUs, so device LOCAL_RANK is not the GPU near a rank's "
          "cores; give -all_gpus=false, and use device 0");
    }
    return GpusShown::kByRank;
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
      .default_request = "-cores share -bgpus auto -bsoft",
      .command = make_command<RankCommand>,
  };
}

}  // namespace bindd::cli
