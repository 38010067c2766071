#include "agent/client/user_agent.h"

#include <sys/file.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <sys/wait.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <filesystem>

#include "agent/base/backoff.h"
#include "agent/base/environment.h"
#include "agent/base/text.h"
#include "agent/client/installation.h"
#include "build_config.h"

namespace bindd {
namespace {

// A batch job is known by its scheduler's `mark`, and named by that and `detail`. Grid Engine's
// JOB_ID is too common a name to be a mark, but SGE_TASK_ID is set in every job.
struct JobVariables {
  const char* mark;
  const char* detail;
};
constexpr std::array<JobVariables, 6> kJobVariables = {{
    {"SLURM_JOB_ID", "SLURM_RESTART_COUNT"},
    {"PBS_JOBID", "PBS_ARRAY_INDEX"},
    {"SGE_TASK_ID", "JOB_ID"},
    {"LSB_JOBID", "LSB_JOBINDEX"},
    {"FLUX_JOB_ID", "FLUX_URI"},
    {"_CONDOR_JOB_AD", "_CONDOR_SLOT"},
}};

// An agent that is just exiting holds its state a little longer, and makes a new one fail.
constexpr Milliseconds kExitTime = 2000;

// A short name for this host and batch job, as a socket's path has room for only 107 bytes.
std::string agent_name() {
  utsname host{};
  uname(&host);
  std::string identity = host.nodename;
  for (const auto& [mark, detail] : kJobVariables) {
    if (environment(mark).empty()) continue;
    identity += fmt::format("\n{}={}\n{}", mark, environment(mark), environment(detail));
  }
  uint64_t hash = 0xcbf29ce484222325;  // FNV-1a
  for (const unsigned char byte : identity) hash = (hash ^ byte) * 0x100000001b3;
  return fmt::to_string(hash);
}

Result<> make_private_directory(const std::string& path) {
  struct stat status{};
  if ((mkdir(path.c_str(), 0700) != 0 && errno != EEXIST) || lstat(path.c_str(), &status) != 0) {
    return errno_error(ErrorKind::kUnreachable, fmt::format("-user: {}", path));
  }
  if (S_ISDIR(status.st_mode) && status.st_uid == geteuid() && (status.st_mode & 077) == 0) {
    return Done{};
  }
  return Error{ErrorKind::kDenied,
               fmt::format("-user: {} is not a directory of your own with mode 700; remove it, or "
                           "name another place in BINDD_USER_DIR",
                           path)};
}

// Leaves this process with nothing of the caller's: a pipe that the agent kept open would hang
// whoever reads the caller's output.
void detach(const std::string& log) {
  setsid();
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
  for (int number = 1; number < NSIG; ++number) signal(number, SIG_DFL);
  for (const char* name : {"BINDD_CONFIG", "LISTEN_FDS", "NOTIFY_SOCKET", "WATCHDOG_USEC"}) {
    unsetenv(name);
  }
  closefrom(0);
  const bool ready = open("/dev/null", O_RDWR) == STDIN_FILENO && dup(0) == STDOUT_FILENO &&
                     open(log.c_str(), O_WRONLY | O_CREAT | O_TRUNC, 0600) == STDERR_FILENO &&
                     chdir("/") == 0;
  if (!ready) _exit(EXIT_FAILURE);
}

class Starter {
 public:
  Starter(std::string program, const std::string& socket, std::string beside)
      : program_(std::move(program)),
        socket_(socket),
        beside_(std::move(beside)),
        directory_(socket.substr(0, socket.rfind('/'))) {}

  // Of all callers that find no agent, one at a time holds the lock and looks again.
  Result<Client> connect(Milliseconds until) const {
    const std::string path = directory_ + "/start.lock";
    const UniqueFd lock(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
    if (!lock) return errno_error(ErrorKind::kUnreachable, path);
    std::optional<Milliseconds> first_failure;
    for (Backoff backoff(until);;) {
      const bool locked = flock(lock.get(), LOCK_EX | LOCK_NB) == 0;
      if (auto client = Client::connect(socket_, backoff.left())) return client;
      if (locked) {
        start(until);
        if (auto client = Client::connect(socket_, backoff.left())) return client;
        if (!first_failure) first_failure = steady_now();
        if (steady_now() - *first_failure > kExitTime) return failure();
      }
      if (!backoff.pause()) return failure();
    }
  }

 private:
  std::string log() const { return directory_ + "/log"; }

  // Returns when the agent listens or has died. The process in between then exits, so the agent is
  // no child of the caller, which may be about to become a job.
  void start(Milliseconds until) const {
    const pid_t between = fork();
    if (between == 0) {
      detach(log());
      const pid_t agent = fork();
      if (agent == 0) become_agent();
      Backoff backoff(until);
      while (agent > 0 && waitpid(agent, nullptr, WNOHANG) == 0 && backoff.pause()) {
        if (Client::connect(socket_, backoff.left())) break;
      }
      _exit(EXIT_SUCCESS);
    }
    while (between > 0 && waitpid(between, nullptr, 0) < 0 && errno == EINTR) continue;
  }

  [[noreturn]] void become_agent() const {
    const char* idle = std::getenv("BINDD_IDLE_EXIT");
    execl(program_.c_str(), "bindd", "-user", "-socket", socket_.c_str(), "-state_dir",
          directory_.c_str(), "-beside", beside_.c_str(), idle != nullptr ? "-idle_exit" : nullptr,
          idle, nullptr);
    write_all(STDERR_FILENO, errno_error(ErrorKind::kUnreachable, program_).message);
    _exit(EXIT_FAILURE);
  }

  Error failure() const {
    const Result<std::string> text = read_file(log());
    const std::string_view last_line = text ? split(trim(*text), '\n').back() : "";
    return {ErrorKind::kUnreachable,
            fmt::format(R"(-user: your agent did not start; its log {} ends with "{}")", log(),
                        printable(last_line))};
  }

  std::string program_;
  std::string socket_;
  std::string beside_;
  std::string directory_;
};

}  // namespace

bool serves_caller(Client& system_agent) {
  const Result<Grant> around = system_agent.call(JobStatusCall{.mine = true});
  // The child of an unbound job would be unbound too.
  if (around || !system_agent.failure()) return around && around->is_bound();
  const Result<HostFit> host = system_agent.call(FitCall{});
  return host && host->allow_users && host->mode == AgentMode::kEnforcing;
}

Result<std::string> user_agent_socket() {
  // Not $XDG_RUNTIME_DIR or $TMPDIR: they differ between a login, cron and sudo, and two agents of
  // one user would hand out the same CPUs.
  std::string_view base = environment("BINDD_USER_DIR");
  if (base.empty()) base = "/tmp";
  if (!base.starts_with('/')) {
    return invalid(fmt::format("BINDD_USER_DIR: {} is not an absolute path", quote(base)));
  }
  const std::string home = fmt::format("{}/bindd-{}", base, geteuid());
  const std::string directory = fmt::format("{}/{}", home, agent_name());
  BINDD_TRY(make_private_directory(home));
  BINDD_TRY(make_private_directory(directory));
  return directory + "/bindd.sock";
}

Result<Client> connect_user_agent(const std::string& socket, const std::string& system_socket,
                                  Milliseconds until) {
  Result<Client> client = Client::connect(socket, Backoff(until).left());
  if (client || client.error().kind != ErrorKind::kUnreachable) return client;
  BINDD_ASSIGN(std::string program, find_program("bindd", BINDD_SBINDIR));
  // A process that has outlived its job still has the user's agent in $BINDD_SOCKET.
  std::error_code ignored;
  std::string beside =
      std::filesystem::absolute(system_socket == socket ? kSystemSocket : system_socket, ignored);
  return Starter(std::move(program), socket, std::move(beside)).connect(until);
}

}  // namespace bindd
