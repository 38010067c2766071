#include "agent/oci/runtime.h"

#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <cerrno>
#include <csignal>
#include <filesystem>

#include "agent/base/environment.h"
#include "agent/base/file.h"
#include "agent/base/text.h"

namespace bindd::oci {
namespace {

// Podman passes its user's PATH to some calls and no PATH to others, and all calls about a
// container must reach the same runtime. So these directories are always searched too.
constexpr std::string_view kSystemPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin";

// A site may have installed bindd-oci under the name of runc.
bool is_another_program(const std::string& path) {
  std::error_code missing;
  return path.starts_with('/') && access(path.c_str(), X_OK) == 0 &&
         !std::filesystem::equivalent(path, "/proc/self/exe", missing);
}

}  // namespace

Result<Runtime> Runtime::find(const std::string& name, const RuntimeCall& call) {
  const std::string directories = fmt::format("{}:{}", environment("PATH"), kSystemPath);
  for (const std::string& program :
       name.empty() ? std::vector<std::string>{"runc", "crun"} : std::vector{name}) {
    for (const std::string_view directory : split(directories, ':')) {
      const std::string path = std::filesystem::path(directory) / program;
      if (is_another_program(path)) return Runtime(path, call);
    }
  }
  return Error{ErrorKind::kConfig,
               name.empty()
                   ? "neither runc nor crun is installed; name a runtime in containers.runtime"
                   : fmt::format("containers.runtime: there is no runtime {}", quote(name))};
}

Error Runtime::execute(std::vector<std::string> words) const {
  words.insert(words.begin(), program_);
  std::vector<char*> argv(words.size() + 1);
  for (size_t at = 0; at < words.size(); ++at) argv[at] = words[at].data();
  execv(program_.c_str(), argv.data());
  return errno_error(ErrorKind::kConfig, "cannot run " + quote(program_));
}

Error Runtime::become() const { return execute(call_->words); }

Result<int> Runtime::run() const { return run(call_->words, /*output=*/-1); }

Result<int> Runtime::run(const std::vector<std::string>& words, int output) const {
  signal(SIGCHLD, SIG_DFL);  // An engine that ignores the signal would lose the exit code.
  const pid_t child = fork();
  if (child < 0) return errno_error(ErrorKind::kEnforcement, "cannot start the runtime");
  if (child == 0) {
    // The engine takes the wrapper for the runtime, when it kills it and when it passes it sockets.
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (environment("LISTEN_PID") == fmt::to_string(getppid()))
      setenv("LISTEN_PID", fmt::to_string(getpid()).c_str(), /*replace=*/1);
    if (output >= 0) {
      const int nothing = open("/dev/null", O_RDWR | O_CLOEXEC);
      dup2(output, STDOUT_FILENO);
      dup2(nothing, STDIN_FILENO);
      dup2(nothing, STDERR_FILENO);
    }
    const Error error = execute(words);
    call_->report_error(error.message);
    _exit(error.exit_code());
  }
  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

Result<std::string> Runtime::ask(std::vector<std::string> words) const {
  const std::string verb = words.front();
  words.insert(words.begin(), call_->global_options.begin(), call_->global_options.end());
  words.push_back(call_->id);
  const UniqueFd output(memfd_create("output", MFD_CLOEXEC));
  if (!output) return errno_error(ErrorKind::kEnforcement, "cannot keep the runtime's output");
  BINDD_ASSIGN(const int code, run(words, output.get()));
  if (code == 0) return read_file(fmt::format("/proc/self/fd/{}", output.get()));
  return Error{ErrorKind::kEnforcement,
               fmt::format("{} {} exited with {}", printable(program_), verb, code)};
}

Result<JsonDocument> Runtime::state() const {
  BINDD_ASSIGN(std::string text, ask({"state"}));
  return JsonDocument::parse(std::move(text)).context("the runtime's state");
}

}  // namespace bindd::oci
