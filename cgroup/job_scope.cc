#include "cgroup/job_scope.h"

#include <poll.h>
#include <spawn.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <tuple>

#include "agent/base/text.h"
#include "agent/enforce/host_cpus.h"
#include "agent/enforce/process.h"
#include "cgroup/cpuset.h"
#include "cgroup/systemd.h"

namespace bindd {
namespace {

constexpr const char* kSlice = "bindd.slice";
constexpr int kBackoffMilliseconds = 5000;
constexpr int kRetryMilliseconds = 50;

Result<pid_t> spawn_keeper() {
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_addclosefrom_np(&files, 0);
  posix_spawn_file_actions_addchdir_np(&files, "/");
  sigset_t none;
  sigemptyset(&none);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setsigmask(&attributes, &none);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK);

  std::string program = "/bin/sleep";
  std::string duration = "infinity";
  const std::array<char*, 3> arguments{program.data(), duration.data(), nullptr};
  const std::array<char*, 1> environment{nullptr};
  pid_t pid = 0;
  const int status =
      posix_spawn(&pid, program.c_str(), &files, &attributes, arguments.data(), environment.data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&files);
  if (status == 0) return pid;
  errno = status;
  return errno_error(ErrorKind::kEnforcement, "cannot run /bin/sleep");
}

void end_keeper(pid_t pid) {
  const std::optional<ProcessStat> keeper = find_process(pid);
  if (!keeper || keeper->name != "sleep") return;
  const Result<UniqueFd> pidfd = open_process(keeper->id);
  if (!pidfd) return;
  syscall(SYS_pidfd_send_signal, pidfd->get(), SIGTERM, nullptr, 0);
  pollfd ended{pidfd->get(), POLLIN, 0};
  poll(&ended, 1, kBackoffMilliseconds);
  waitpid(pid, nullptr, WNOHANG);
}

// Before Linux 6.2, switching the cpuset controller on or off resets every mask on the host. A
// setting on the slice, which limits nothing, keeps systemd from doing so each time the scope ends.
void keep_cpuset_enabled(const std::string& slice_directory) {
  const Result<CpuSet> possible = read_list("/sys/devices/system/cpu/possible");
  if (!possible || !read_control(slice_directory, "cpuset.cpus").empty()) return;
  std::ignore = set_allowed_cpus(kSlice, *possible);
}

}  // namespace

JobScope::JobScope(const Hierarchy& hierarchy, const std::string& name)
    : unit_(name + ".scope"),
      directory_(fmt::format("{}/{}/{}", hierarchy.mount, kSlice, unit_)),
      keeper_(directory_ + "/keeper") {}

Result<> JobScope::start() {
  if (!processes_below(keeper_).empty()) return Done{};
  BINDD_ASSIGN(const pid_t pid, spawn_keeper());
  Result<> placed = place_keeper(pid);
  if (!placed) end_keeper(pid);
  if (placed) keep_cpuset_enabled(parent_of(directory_));
  return placed;
}

Result<> JobScope::place_keeper(pid_t pid) {
  // Jobs keep the scope alive without a keeper. An empty scope is on its way out.
  for (int waited = 0; processes_below(directory_).empty(); waited += kRetryMilliseconds) {
    const Result<> started = start_delegated_scope(unit_, kSlice, pid);
    if (started) break;
    if (started.error().kind != ErrorKind::kBusy || waited >= kBackoffMilliseconds) {
      return Error{ErrorKind::kEnforcement, started.error().message};
    }
    poll(nullptr, 0, kRetryMilliseconds);
  }
  // Controllers can be enabled only in a cgroup without processes of its own.
  mkdir(keeper_.c_str(), 0755);
  for (const pid_t earlier : read_pids(directory_ + "/cgroup.procs")) {
    if (earlier != pid) BINDD_TRY(move_process(earlier, keeper_));
  }
  return move_process(pid, keeper_);
}

void JobScope::stop_if_unused() {
  const std::vector<pid_t> keepers = processes_below(keeper_);
  if (processes_below(directory_).size() != keepers.size()) return;
  for (const pid_t pid : keepers) end_keeper(pid);
}

}  // namespace bindd
