#include "agent/tools/doctor/command.h"

#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>

#include <array>
#include <csignal>
#include <cstring>

#include "agent/base/clock.h"
#include "agent/base/file.h"
#include "agent/base/text.h"

namespace bindd::cli {
namespace {

constexpr Milliseconds kCommandTime = 20'000;
constexpr size_t kLongestOutput = size_t{64} << 20;

Result<pid_t> spawn(std::vector<std::string>& command, int output) {
  std::vector<char*> arguments;
  arguments.reserve(command.size() + 1);
  for (std::string& word : command) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_adddup2(&files, output, STDOUT_FILENO);
  posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&files, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
  pid_t pid = 0;
  const int status = posix_spawnp(&pid, arguments[0], &files, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&files);
  if (status == 0) return pid;
  return Error{ErrorKind::kNotFound, fmt::format("{}: {}", command[0], std::strerror(status))};
}

}  // namespace

Result<std::string> output_of(std::vector<std::string> command) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return errno_error(ErrorKind::kUnreachable, "pipe");
  const UniqueFd reader(ends[0]);
  BINDD_ASSIGN(const pid_t pid, spawn(command, UniqueFd(ends[1]).get()));

  std::string output;
  std::array<char, 4096> block;
  const Milliseconds end = steady_now() + kCommandTime;
  for (ssize_t count = 1; count > 0;) {
    pollfd request{reader.get(), POLLIN, 0};
    const Milliseconds left = end - steady_now();
    if (left <= 0 || output.size() > kLongestOutput ||
        poll(&request, 1, static_cast<int>(left)) <= 0) {
      kill(pid, SIGKILL);
      break;
    }
    count = read(reader.get(), block.data(), block.size());
    if (count > 0) output.append(block.data(), count);
  }
  int status = 0;
  waitpid(pid, &status, 0);
  const bool is_too_long = output.size() > kLongestOutput;
  if (status == 0 && !is_too_long) return output;
  return Error{ErrorKind::kUnreachable,
               fmt::format("`{}` {}", join(command, " "),
                           is_too_long ? "printed more than 64 MiB" : "gave no answer")};
}

}  // namespace bindd::cli
