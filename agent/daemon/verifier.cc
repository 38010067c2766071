#include "agent/daemon/verifier.h"

#include <spawn.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>

#include "agent/base/text.h"
#include "agent/daemon/logging.h"

namespace bindd {
namespace {

// For each user, so that nobody's slow verifiers hold up another's.
constexpr int kMostAtOnce = 32;
constexpr size_t kLargestOutput = 64 << 10;

Error failure(std::string_view what) { return errno_error(ErrorKind::kInvalid, printable(what)); }

// Rather than a pipe, which would block the agent if the verifier did not read.
Result<UniqueFd> memory_file(std::string_view text) {
  UniqueFd file(memfd_create("verifier", MFD_CLOEXEC));
  if (!file || !write_all(file.get(), text) || lseek(file.get(), 0, SEEK_SET) != 0)
    return failure("memfd");
  return file;
}

Result<pid_t> spawn(std::string program, int input, int output, int errors) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, errors, STDERR_FILENO);
  sigset_t none;
  sigset_t all;
  sigemptyset(&none);
  sigfillset(&all);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setsigmask(&attributes, &none);
  posix_spawnattr_setsigdefault(&attributes, &all);
  posix_spawnattr_setflags(&attributes,
                           POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETPGROUP);

  pid_t pid = 0;
  const std::array<char*, 2> arguments = {program.data(), nullptr};
  const int status =
      posix_spawn(&pid, program.c_str(), &actions, &attributes, arguments.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  errno = status;
  if (status != 0) return failure(program);
  return pid;
}

Ruling ruling_of(int status, std::string_view output) {
  if (WIFSIGNALED(status)) return invalid(fmt::format("it died of signal {}", WTERMSIG(status)));
  if (WEXITSTATUS(status) != 0)
    return invalid(fmt::format("it exited with {}", WEXITSTATUS(status)));
  if (output.size() > kLargestOutput) return invalid("it wrote more than 64 KiB");
  return read_ruling(output);
}

void log_remarks(std::string_view text) {
  for (const std::string_view line : split(text, '\n')) {
    if (!trim(line).empty()) log_line(Severity::kInfo, fmt::format("verifier: {}", line));
  }
}

}  // namespace

Verifier::~Verifier() {
  for (const Run& run : running_) {
    if (!run.status) kill(-run.pid, SIGKILL);
  }
}

void Verifier::ask(Ticket ticket, uid_t user, const VerifierConfig& config, std::string question) {
  waiting_.push_back({ticket, user, config, std::move(question)});
}

void Verifier::cancel(Ticket ticket) {
  waiting_.remove_if([&](const Run& run) { return run.ticket == ticket; });
  for (Run& run : running_) run.answered |= run.ticket == ticket;
}

void Verifier::start_due() {
  const auto has_room = [&](const Run& next) {
    return std::count_if(running_.begin(), running_.end(),
                         [&](const Run& run) { return run.user == next.user; }) < kMostAtOnce;
  };
  for (auto run = std::find_if(waiting_.begin(), waiting_.end(), has_room); run != waiting_.end();
       run = std::find_if(waiting_.begin(), waiting_.end(), has_room)) {
    running_.splice(running_.end(), waiting_, run);
    const Result<> started = start(run);
    if (started) continue;
    if (run->pid > 0) {
      kill(-run->pid, SIGKILL);
      waitpid(run->pid, nullptr, 0);
    }
    answer(*run, started.error());
    running_.erase(run);
  }
}

// Gives the verifier's end. A pipe keeps all that is written, even by a script that opens
// /dev/stdout anew.
Result<UniqueFd> Verifier::open_stream(Stream& stream, Runs::iterator run) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return failure("pipe");
  stream.pipe.reset(ends[0]);
  UniqueFd its_end(ends[1]);
  fcntl(ends[0], F_SETFL, O_NONBLOCK);
  BINDD_ASSIGN(stream.reading,
               loop_.on_ready(ends[0], EPOLLIN, [this, run](uint32_t) { conclude_if_done(run); }));
  return its_end;
}

Result<> Verifier::start(Runs::iterator run) {
  BINDD_ASSIGN(const UniqueFd input, memory_file(run->question));
  BINDD_ASSIGN(const UniqueFd output, open_stream(run->output, run));
  // On the agent's own standard error, a reader that stalls would stall the verifier.
  BINDD_ASSIGN(const UniqueFd errors, open_stream(run->errors, run));
  BINDD_ASSIGN(run->pid, spawn(run->config.program, input.get(), output.get(), errors.get()));
  run->process.reset(static_cast<int>(syscall(SYS_pidfd_open, run->pid, 0)));
  if (!run->process) return failure("pidfd_open");

  const auto on_exit = [this, run](uint32_t) { reap(run); };
  const auto on_deadline = [this, run] {
    if (run->status) {
      run->output.close();
      return conclude_if_done(run);
    }
    kill(-run->pid, SIGKILL);
    answer(*run, invalid("it gave no answer within " + format_duration(run->config.timeout)));
  };
  BINDD_ASSIGN(run->exit, loop_.on_ready(run->process.get(), EPOLLIN, on_exit));
  BINDD_ASSIGN(run->deadline, loop_.timer(EventLoop::Clock::kSinceBoot, on_deadline));
  run->deadline.set_time(read_clocks().since_boot + run->config.timeout);
  return Done{};
}

void Verifier::answer(Run& run, Ruling ruling) {
  if (!std::exchange(run.answered, true)) deliver_(run.ticket, std::move(ruling));
}

void Verifier::Stream::read_some() {
  std::array<char, 4096> block;
  while (pipe && text.size() <= kLargestOutput) {
    const ssize_t count = read(pipe.get(), block.data(), block.size());
    if (count < 0) return;
    if (count == 0) return close();
    text.append(block.data(), count);
  }
}

void Verifier::Stream::close() {
  reading = {};
  pipe.reset();
}

void Verifier::reap(Runs::iterator run) {
  run->exit = {};
  if (waitpid(run->pid, &run->status.emplace(), WNOHANG) <= 0) answer(*run, failure("waitpid"));
  conclude_if_done(run);
}

// A `tee` that it left behind may have yet to pass its answer on, and silence would accept.
void Verifier::conclude_if_done(Runs::iterator run) {
  run->errors.read_some();
  log_remarks(std::exchange(run->errors.text, {}));
  const std::string& said = run->output.text;
  run->output.read_some();
  if (said.size() > kLargestOutput) run->output.close();
  if (!run->status) return;
  Ruling ruling = ruling_of(*run->status, said);
  const bool is_whole = ruling && !trim(said).empty();
  if (run->output.pipe && *run->status == 0 && !is_whole) return;
  answer(*run, std::move(ruling));
  running_.erase(run);
}

}  // namespace bindd
