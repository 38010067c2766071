#include <sys/stat.h>

#include <cerrno>

#include "agent/base/environment.h"
#include "agent/base/text.h"
#include "agent/cli/output.h"
#include "agent/cli/verbs/grant_command.h"
#include "agent/cli/verbs/verbs.h"
#include "agent/client/enter_grant.h"

namespace bindd::cli {
namespace {

constexpr int kCannotExecute = 126;
constexpr int kNoSuchCommand = 127;

// Looks as a shell does, but before the job queues for CPUs that it could not use.
Result<std::string> find_command(const std::string& name) {
  const bool has_directory = name.find('/') != std::string::npos;
  const std::string_view directories = has_directory ? "" : environment("PATH", "/bin:/usr/bin");
  Error failure{ErrorKind::kNotFound, fmt::format("{}: command not found", quote(name))};
  if (name.empty()) return failure;
  for (const std::string_view directory : split(directories, ':')) {
    std::string file =
        has_directory ? name : fmt::format("{}/{}", directory.empty() ? "." : directory, name);
    struct stat status{};
    if (stat(file.c_str(), &status) != 0) {
      if (has_directory && errno != ENOENT) return errno_error(ErrorKind::kDenied, quote(name));
    } else if (S_ISREG(status.st_mode) && access(file.c_str(), X_OK) == 0) {
      return file;
    } else {
      failure = {ErrorKind::kDenied, fmt::format("{}: not an executable file", quote(file))};
    }
  }
  return failure;
}

int report_failed_start(const Error& error) {
  report(error);
  return error.kind == ErrorKind::kNotFound ? kNoSuchCommand : kCannotExecute;
}

// Returns only if it fails.
Error become(const std::string& file, std::vector<std::string> words) {
  std::vector<char*> argv;
  argv.reserve(words.size() + 1);
  for (std::string& word : words) argv.push_back(word.data());
  argv.push_back(nullptr);
  execvp(file.c_str(), argv.data());  // unlike execv, it runs a script that has no #! line
  if (errno != ENOENT) return errno_error(ErrorKind::kDenied, quote(file));
  return {ErrorKind::kNotFound,
          fmt::format("{}: its interpreter is missing, or its #! line ends in CRLF", quote(file))};
}

struct RunCommand : Command {
  AcquireCall call{.run = true};

  void declare(Flags& flags) override {
    flags.add(job_field("the job to make or to join (run-PID)"), call.job);
    flags.add(call, /*except=*/{"job", "attempt", "ttl", "pid", "cgroup", "overlap", "run"});
  }

  Result<int> run(const Invocation& invocation) override {
    if (invocation.operands.empty()) return invalid("run needs a command after --");
    BINDD_TRY(check_timeout(call));
    BINDD_TRY(call.check());
    const Result<std::string> file = find_command(invocation.operands.front());
    if (!file) return report_failed_start(file.error());

    BINDD_ASSIGN(const Grant grant, invocation.call(call));
    BINDD_TRY(adopt_memory_policy(grant));
    adopt_environment(grant, call.slot);
    if (std::exchange(prints_json, false)) BINDD_TRY(print_json(grant));  // only one object
    return report_failed_start(become(*file, invocation.operands));
  }
};

}  // namespace

Verb run_verb() {
  return {
      .name = "run",
      .summary = "run a command on CPUs of its own",
      .usage = "[REQUEST] [-job ID] [-wait] -- COMMAND...",
      .description =
          "Acquires CPUs, binds itself to them and becomes the command. The binding ends\n"
          "with the command's last process. If the job exists, the command joins it.",
      .operands = Operands::kCommand,
      .example = "bindctl run -bunit X -wait -- ./solver input.dat",
      .command = make_command<RunCommand>,
  };
}

}  // namespace bindd::cli
