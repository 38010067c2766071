#include "agent/enforce/process.h"

#include <dirent.h>
#include <linux/nsfs.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <charconv>

#include "agent/base/text.h"
#include "agent/enforce/pause.h"

namespace bindd {
namespace {

// Fields of /proc/PID/stat, numbered as in proc(5).
enum Field {
  kState = 3,
  kParent = 4,
  kGroup = 5,
  kSession = 6,
  kFlags = 9,
  kThreads = 20,
  kStartTime = 22,
  kExitSignal = 38,
  kProcessor = 39,
};
constexpr int64_t kKernelThreadFlag = 0x00200000;

int64_t leading_number(std::string_view text) {
  int64_t number = 0;
  std::from_chars(text.data(), text.data() + text.size(), number);
  return number;
}

std::vector<pid_t> numbered_entries(const std::string& path) {
  std::vector<pid_t> numbers;
  DIR* directory = opendir(path.c_str());
  if (directory == nullptr) return numbers;
  while (const dirent* entry = readdir(directory)) {
    if (const int64_t number = leading_number(entry->d_name); number > 0) numbers.push_back(number);
  }
  closedir(directory);
  return numbers;
}

Error out_of_descriptors() {
  return {ErrorKind::kEnforcement,
          "cannot watch a process: the agent is at its limit of open files"};
}

// Some descriptors must stay free, for reading /proc and for the calls that release jobs.
// The kernel hands out the lowest, so only a high one needs the look at the limit.
bool is_among_the_last(int descriptor) {
  constexpr int kSpare = 16;
  rlimit limit{};
  return descriptor > 2 * kSpare && getrlimit(RLIMIT_NOFILE, &limit) == 0 &&
         static_cast<rlim_t>(descriptor) + kSpare >= limit.rlim_cur;
}

}  // namespace

std::string proc_path(pid_t pid, std::string_view file) {
  return fmt::format("/proc/{}/{}", pid, file);
}

std::optional<ProcessStat> parse_process_stat(std::string_view text) {
  // The name may hold anything, parentheses and blanks too.
  const size_t open = text.find('(');
  const size_t close = text.rfind(") ");
  if (close == std::string_view::npos || open > close) return std::nullopt;
  const std::vector<std::string_view> fields = split(text.substr(close + 2), ' ');
  if (fields.size() <= kProcessor - kState || fields[0].empty()) return std::nullopt;
  const auto number = [&](Field field) { return leading_number(fields[field - kState]); };

  ProcessStat stat;
  stat.id = {static_cast<pid_t>(leading_number(text)), static_cast<uint64_t>(number(kStartTime))};
  stat.name = text.substr(open + 1, close - open - 1);
  stat.state = fields[0][0];
  stat.parent = number(kParent);
  stat.group = number(kGroup);
  stat.session = number(kSession);
  stat.threads = number(kThreads);
  stat.last_cpu = number(kProcessor);
  stat.is_kernel_thread = (number(kFlags) & kKernelThreadFlag) != 0;
  stat.is_leader = number(kExitSignal) >= 0;
  return stat;
}

std::optional<ProcessStat> find_process(pid_t pid) {
  count_step();
  // One read gives the whole line, and this is on the path of every job's start.
  const UniqueFd file(open(proc_path(pid, "stat").c_str(), O_RDONLY | O_CLOEXEC));
  if (!file) return std::nullopt;
  std::array<char, 2048> line;
  const ssize_t size = read(file.get(), line.data(), line.size());
  if (size <= 0) return std::nullopt;
  std::optional<ProcessStat> stat = parse_process_stat({line.data(), static_cast<size_t>(size)});
  if (!stat || stat->has_ended() || !stat->is_leader) return std::nullopt;
  return stat;
}

std::optional<ProcessStat> find_process(const ProcessId& process) {
  std::optional<ProcessStat> stat = find_process(process.pid);
  if (stat && stat->id != process) return std::nullopt;
  return stat;
}

Result<> check_descriptors() {
  if (UniqueFd(open("/", O_PATH | O_CLOEXEC))) return Done{};
  return out_of_descriptors();
}

bool may_be_alive(const ProcessId& process) {
  return find_process(process) || !check_descriptors();
}

Error no_such_process(pid_t pid) {
  BINDD_TRY(check_descriptors());
  return {ErrorKind::kNotFound, fmt::format("no live process has the pid {}", pid)};
}

Result<UniqueFd> open_process(const ProcessId& process) {
  UniqueFd pidfd(static_cast<int>(syscall(SYS_pidfd_open, process.pid, 0)));
  if (!pidfd && errno != ESRCH && errno != EINVAL && errno != ENOENT) {
    return errno_error(ErrorKind::kEnforcement, "cannot watch a process: pidfd_open");
  }
  // Looking after opening proves that the descriptor is not a reuser's.
  if (!pidfd || !find_process(process)) return no_such_process(process.pid);
  if (is_among_the_last(pidfd.get())) return out_of_descriptors();
  return pidfd;
}

bool has_ended(const UniqueFd& pidfd) {
  pollfd request{pidfd.get(), POLLIN, 0};
  return poll(&request, 1, 0) > 0;
}

std::vector<pid_t> all_pids() { return numbered_entries("/proc"); }

std::vector<pid_t> threads_of(pid_t pid) { return numbered_entries(proc_path(pid, "task")); }

std::vector<pid_t> read_pids(const std::string& path) {
  count_step();
  std::vector<pid_t> pids;
  Result<std::string> text = read_file(path);
  if (!text) return pids;
  std::replace(text->begin(), text->end(), '\n', ' ');
  for (const std::string_view word : split(*text, ' ')) {
    // A process of another pid namespace is listed as 0.
    if (const int64_t pid = leading_number(word); pid > 0) pids.push_back(pid);
  }
  return pids;
}

std::optional<uid_t> effective_uid_of(pid_t pid) {
  struct stat status{};
  if (stat(proc_path(pid, "").c_str(), &status) != 0) return std::nullopt;
  return status.st_uid;
}

bool belongs_to(pid_t pid, uid_t uid) {
  count_step();
  const Result<std::string> status = read_file(proc_path(pid, "status"));
  if (status && status->find(fmt::format("\nUid:\t{0}\t{0}\t{0}\t", uid)) != std::string::npos)
    return true;
  // Only a namespace below the agent's own has a parent that the agent may open.
  const UniqueFd users(open(proc_path(pid, "ns/user").c_str(), O_RDONLY | O_CLOEXEC));
  uid_t owner = 0;
  return users && UniqueFd(ioctl(users.get(), NS_GET_PARENT)) &&
         ioctl(users.get(), NS_GET_OWNER_UID, &owner) == 0 && owner == uid;
}

std::optional<std::string> variable_of(pid_t pid, std::string_view name) {
  const Result<std::string> environment = read_file(proc_path(pid, "environ"));
  if (!environment) return std::nullopt;
  const std::string prefix = fmt::format("{}=", name);
  for (const std::string_view entry : split(*environment, '\0')) {
    if (entry.starts_with(prefix)) return std::string(entry.substr(prefix.size()));
  }
  return std::nullopt;
}

}  // namespace bindd
