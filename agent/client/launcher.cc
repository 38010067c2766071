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
constexpr std::array<Launcher, 5> kLaunchers = {{
    {"torchrun", "LOCAL_RANK", "LOCAL_WORLD_SIZE", {"MASTER_PORT", "TORCHELASTIC_RUN_ID"}, false},
    {"ompi",
     "OMPI_COMM_WORLD_LOCAL_RANK",
     "OMPI_COMM_WORLD_LOCAL_SIZE",
     {"PMIX_NAMESPACE", "OMPI_MCA_ess_base_jobid"},
     true},
    {"pals", "PALS_LOCAL_RANKID", "PALS_LOCAL_SIZE", {"PALS_APID", "PBS_JOBID"}, true},
    {"hydra", "MPI_LOCALRANKID", "MPI_LOCALNRANKS", {"PMI_KVSNAME", "PMI_SIZE"}, false},
    {"srun", "SLURM_LOCALID", "SLURM_STEP_TASKS_PER_NODE", {"SLURM_STEP_ID", "SLURM_JOB_ID"}, true},
}};
constexpr const Launcher& kTorchrun = kLaunchers.front();
constexpr const Launcher& kSrun = kLaunchers.back();

bool is_set(const char* name) { return std::getenv(name) != nullptr; }

// A batch script has SLURM_LOCALID too, but no step.
bool is_under(const Launcher& launcher) {
  return is_set(launcher.rank) &&
         (&launcher != &kSrun || is_set(kSrun.ranks) || is_set(kSrun.marks[0]));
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
  if (!is_set(name)) return invalid(fmt::format("{}: the launcher has not set it", name));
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

Result<int> count_ranks(const Launcher& launcher) {
  return &launcher == &kSrun ? tasks_on_this_node() : read_number(launcher.ranks, 1, kMaxSlots);
}

// PyTorch's users often copy their launcher's numbers into torchrun's variables.
bool poses_as_torchrun(const Launcher& launcher) {
  if (&launcher == &kTorchrun || !is_under(launcher) || is_set(kTorchrun.marks[1]) ||
      environment(kTorchrun.rank) != environment(launcher.rank)) {
    return false;
  }
  const Result<int> ranks = count_ranks(launcher);
  return !is_set(kTorchrun.ranks) ||
         (ranks && environment(kTorchrun.ranks) == fmt::to_string(*ranks));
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

Result<std::optional<Launch>> find_launch() {
  const Launcher* launcher = nullptr;
  Ancestor process;
  const bool has_pose = is_under(kTorchrun) && std::ranges::any_of(kLaunchers, poses_as_torchrun);
  for (const Launcher& each : kLaunchers) {
    if (!is_under(each) || (has_pose && &each == &kTorchrun)) continue;
    const Ancestor its = find_process(each);
    if (launcher != nullptr && its.generations >= process.generations) continue;
    launcher = &each;
    process = its;
  }
  if (launcher == nullptr) return std::optional<Launch>();

  Launch launch{.picks_gpu_by_rank = has_pose || launcher == &kTorchrun};
  BINDD_ASSIGN(launch.ranks, count_ranks(*launcher));
  BINDD_ASSIGN(launch.rank, read_number(launcher->rank, 0, kMaxSlots - 1));
  if (launch.rank >= launch.ranks) {
    return invalid(fmt::format("{} is {}, but {} counts {} on this host", launcher->rank,
                               launch.rank, launcher->ranks, launch.ranks));
  }
  launch.id = launch_id(*launcher, process.pid, launch.ranks);
  if (process.pid > 0) launch.launcher = process.pid;
  if (launcher == &kSrun) launch.cpus = masks_of_sruns_tasks();
  if (launch.launcher && launch.cpus.empty()) launch.cpus = mask_of(process.pid);
  return std::optional(std::move(launch));
}

CpuSet own_mask() { return mask_of(0); }

void set_own_mask(const CpuSet& cpus) {
  const std::span<const uint64_t> words = cpus.words();
  sched_setaffinity(0, words.size_bytes(), reinterpret_cast<const cpu_set_t*>(words.data()));
}

}  // namespace bindd
