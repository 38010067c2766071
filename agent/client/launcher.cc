#include "agent/client/launcher.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <vector>

#include "agent/base/environment.h"
#include "agent/base/file.h"
#include "agent/base/text.h"
#include "agent/model/topology.h"

namespace bindd {
namespace {

struct Launcher {
  std::string_view name;
  const char* rank;
  const char* ranks;
  // These tell its launches apart. Where the first is set and `marks_suffice`, nothing else does.
  std::array<const char*, 2> marks;
  bool marks_suffice;
};

// Where two seem equally near, the earlier is the inner one.
constexpr auto kLaunchers = std::to_array<Launcher>({
    {"torchrun", "LOCAL_RANK", "LOCAL_WORLD_SIZE", {"MASTER_PORT", "TORCHELASTIC_RUN_ID"}, false},
    {"deepspeed", "LOCAL_RANK", "LOCAL_SIZE", {"MASTER_PORT", "CROSS_RANK"}, false},
    {"ompi",
     "OMPI_COMM_WORLD_LOCAL_RANK",
     "OMPI_COMM_WORLD_LOCAL_SIZE",
     {"PMIX_NAMESPACE", "OMPI_MCA_ess_base_jobid"},
     true},
    {"pals", "PALS_LOCAL_RANKID", "PALS_LOCAL_SIZE", {"PALS_APID", "PBS_JOBID"}, true},
    {"hydra", "MPI_LOCALRANKID", "MPI_LOCALNRANKS", {"PMI_KVSNAME", "PMI_SIZE"}, false},
    {"mvapich",
     "MV2_COMM_WORLD_LOCAL_RANK",
     "MV2_COMM_WORLD_LOCAL_SIZE",
     {"MPIRUN_ID", "MV2_COMM_WORLD_SIZE"},
     false},
    {"flux", "FLUX_TASK_LOCAL_ID", "FLUX_JOB_SIZE", {"FLUX_JOB_ID", "FLUX_URI"}, true},
    {"srun", "SLURM_LOCALID", "SLURM_STEP_TASKS_PER_NODE", {"SLURM_STEP_ID", "SLURM_JOB_ID"}, true},
});
constexpr const Launcher& launcher_named(std::string_view name) {
  return *std::ranges::find(kLaunchers, name, &Launcher::name);
}
constexpr const Launcher& kTorchrun = launcher_named("torchrun");
constexpr const Launcher& kDeepSpeed = launcher_named("deepspeed");
constexpr const Launcher& kPals = launcher_named("pals");
constexpr const Launcher& kFlux = launcher_named("flux");
constexpr const Launcher& kSrun = launcher_named("srun");

bool is_set(const char* name) { return std::getenv(name) != nullptr; }

// The two launchers of PyTorch have the same variable for a rank.
const Launcher& pytorch_launcher() {
  return is_set(kDeepSpeed.ranks) && !is_set(kTorchrun.ranks) ? kDeepSpeed : kTorchrun;
}

bool is_under(const Launcher& launcher) {
  if (!is_set(launcher.rank)) return false;
  if (&launcher == &kTorchrun || &launcher == &kDeepSpeed) return &launcher == &pytorch_launcher();
  // srun --mpi=cray_shasta sets PALS's rank, and not its count.
  if (&launcher == &kPals && !is_set(kPals.ranks))
    return !is_under(kSrun) || environment(kPals.rank) != environment(kSrun.rank);
  // A batch script has SLURM_LOCALID too, but no step.
  return &launcher != &kSrun || is_set(kSrun.ranks) || is_set(kSrun.marks[0]);
}

pid_t parent_of(pid_t pid) {
  constexpr std::string_view kKey = "\nPPid:";
  const Result<std::string> status = read_file(fmt::format("/proc/{}/status", pid));
  const size_t at = status ? status->find(kKey) : std::string::npos;
  return at == std::string::npos ? 0 : std::atoi(status->c_str() + at + kKey.size());
}

// A script between the launcher and this process was started with the same variables.
bool is_part_of_rank(pid_t pid, const Launcher& launcher) {
  const Result<std::string> text = read_file(fmt::format("/proc/{}/environ", pid));
  if (!text) return false;
  const std::vector<std::string_view> variables = split(*text, '\0');
  return std::ranges::all_of(
      std::array{launcher.rank, launcher.ranks, launcher.marks[0], launcher.marks[1]},
      [&](const char* name) {
        return !is_set(name) ||
               std::ranges::count(variables, fmt::format("{}={}", name, environment(name))) > 0;
      });
}

struct Ancestor {
  pid_t pid = 0;  // 0 beyond this PID namespace
  int generations = 0;
};

Ancestor find_process(const Launcher& launcher) {
  Ancestor ancestor{getppid()};
  while (ancestor.pid > 0 && is_part_of_rank(ancestor.pid, launcher)) {
    ancestor = {parent_of(ancestor.pid), ancestor.generations + 1};
  }
  return ancestor;
}

Result<int> read_number(const char* name, int least, int most) {
  if (!is_set(name))
    return invalid(fmt::format("{}: the launcher has not set this variable", name));
  BINDD_ASSIGN(const int64_t number,
               parse_integer(trim(environment(name)), least, most).context(name));
  return static_cast<int>(number);
}

// "4(x2),3" means four on each of the first two nodes, and three on the next.
Result<int> tasks_on_this_node() {
  BINDD_ASSIGN(int64_t node, read_number("SLURM_NODEID", 0, INT32_MAX));
  const std::string_view list = environment(kSrun.ranks);
  for (const std::string_view piece : split(list, ',')) {
    const std::string_view run = trim(piece);
    const size_t times = run.ends_with(')') ? run.find("(x") : std::string_view::npos;
    const Result<int64_t> tasks = parse_integer(run.substr(0, times), 1, kMaxSlots);
    const Result<int64_t> nodes =
        times == std::string_view::npos
            ? 1
            : parse_integer(run.substr(times + 2, run.size() - times - 3), 1, INT32_MAX);
    if (!tasks || !nodes)
      return invalid(fmt::format("{}: {} is not a list such as 4(x2),3", kSrun.ranks, quote(list)));
    node -= *nodes;
    if (node < 0) return static_cast<int>(*tasks);
  }
  return invalid(fmt::format("SLURM_NODEID: {} is past the end of {}={}",
                             trim(environment("SLURM_NODEID")), kSrun.ranks, list));
}

Result<int> count_ranks(const Launcher& launcher, std::optional<int> by_user = {}) {
  // Flux counts only the whole job's tasks, and need not spread them evenly over the nodes.
  const std::string_view nodes = &launcher == &kFlux ? environment("FLUX_JOB_NNODES") : "1";
  if (is_set(launcher.ranks) && nodes == "1")
    return &launcher == &kSrun ? tasks_on_this_node() : read_number(launcher.ranks, 1, kMaxSlots);
  if (is_set(launcher.ranks) && nodes == environment(launcher.ranks)) return 1;
  if (by_user) return *by_user;
  return invalid(
      fmt::format("{} does not say how many ranks it starts on this host{}; give the "
                  "number with -slots",
                  &launcher == &kFlux ? "Flux" : launcher.name,
                  &launcher == &kFlux ? "" : fmt::format(" ({} is not set)", launcher.ranks)));
}

// PyTorch's users often copy their launcher's numbers into torchrun's variables.
bool poses_as_pytorch(const Launcher& launcher) {
  const Launcher& pytorch = pytorch_launcher();
  if (&launcher == &pytorch || !is_under(launcher) || is_set(pytorch.marks[1]) ||
      environment(pytorch.rank) != environment(launcher.rank)) {
    return false;
  }
  const Result<int> ranks = count_ranks(launcher);
  return !is_set(pytorch.ranks) || (ranks && environment(pytorch.ranks) == fmt::to_string(*ranks));
}

// Where srun binds each task to its own GPUs, SLURM_STEP_GPUS may list only the task's.
int count_step_gpus() {
  const Result<int> on_node = read_number("SLURM_GPUS_ON_NODE", 0, kMaxThreads);
  const auto listed =
      is_set("SLURM_STEP_GPUS") ? split(environment("SLURM_STEP_GPUS"), ',').size() : 0;
  return std::max(on_node ? *on_node : 0, static_cast<int>(listed));
}

CpuSet mask_of(pid_t pid) {
  std::vector<uint64_t> words(kMaxThreads / 64);
  sched_getaffinity(pid, kMaxThreads / 8, reinterpret_cast<cpu_set_t*>(words.data()));
  return CpuSet::from_words(words);
}

// Without a cpuset, slurmstepd may run on other jobs' CPUs. Its tasks' masks say which are theirs.
CpuSet masks_of_sruns_tasks() {
  CpuSet cpus;
  if (!environment("SLURM_CPU_BIND_TYPE").starts_with("mask_cpu")) return cpus;
  for (const std::string_view mask : split(environment("SLURM_CPU_BIND_LIST"), ',')) {
    int cpu = 0;
    for (size_t at = mask.size(); at > 0; --at, cpu += 4) {
      unsigned digit = 0;
      if (std::from_chars(&mask[at - 1], &mask[at - 1] + 1, digit, 16).ec != std::errc()) break;
      for (int place = 0; place < 4; ++place) {
        if ((digit >> place & 1) != 0) cpus.insert(cpu + place);
      }
    }
  }
  return cpus;
}

std::string launch_id(const Launcher& launcher, pid_t process, int ranks) {
  if (launcher.marks_suffice && is_set(launcher.marks[0])) process = 0;
  const size_t hash = std::hash<std::string>()(fmt::format("{}\n{}\n{}\n{}", process, ranks,
                                                           environment(launcher.marks[0]),
                                                           environment(launcher.marks[1])));
  return fmt::format("{}-{:08x}", launcher.name, static_cast<uint32_t>(hash));
}

}  // namespace

Result<std::optional<Launch>> find_launch(std::optional<int> ranks) {
  const Launcher* launcher = nullptr;
  Ancestor process;
  const Launcher& pytorch = pytorch_launcher();
  const bool has_pose = is_under(pytorch) && std::ranges::any_of(kLaunchers, poses_as_pytorch);
  for (const Launcher& each : kLaunchers) {
    if (!is_under(each) || (has_pose && &each == &pytorch)) continue;
    const Ancestor its = find_process(each);
    if (launcher != nullptr && its.generations >= process.generations) continue;
    launcher = &each;
    process = its;
  }
  if (launcher == nullptr) return std::optional<Launch>();

  Launch launch{.is_pytorch = launcher == &pytorch,
                .picks_gpu_by_rank = has_pose || launcher == &pytorch};
  BINDD_ASSIGN(launch.ranks, count_ranks(*launcher, ranks));
  BINDD_ASSIGN(launch.rank, read_number(launcher->rank, 0, kMaxSlots - 1));
  if (launch.rank >= launch.ranks) {
    return invalid(fmt::format("{} is {}, but {} counts {} on this host", launcher->rank,
                               launch.rank, launch.ranks == ranks ? "-slots" : launcher->ranks,
                               launch.ranks));
  }
  launch.id = launch_id(*launcher, process.pid, launch.ranks);
  if (process.pid > 0) launch.launcher = process.pid;
  if (launcher == &kSrun) {
    launch.cpus = masks_of_sruns_tasks();
    launch.step_gpus = count_step_gpus();
  }
  if (launch.launcher && launch.cpus.empty()) launch.cpus = mask_of(process.pid);
  return std::optional(std::move(launch));
}

CpuSet own_mask() { return mask_of(0); }

void set_own_mask(const CpuSet& cpus) {
  const std::span<const uint64_t> words = cpus.words();
  sched_setaffinity(0, words.size_bytes(), reinterpret_cast<const cpu_set_t*>(words.data()));
}

}  // namespace bindd
