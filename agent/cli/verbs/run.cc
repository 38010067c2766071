#include <sys/stat.h>

#include <cerrno>
#include <cstdlib>

#include "agent/base/environment.h"
#include "agent/base/text.h"
#include "agent/cli/agent.h"
#include "agent/cli/flags.h"
#include "agent/cli/output.h"
#include "agent/cli/verbs/verbs.h"
#include "agent/client/job_environment.h"
#include "agent/client/memory_policy.h"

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

// Only a process itself can choose its memory policy. A described host has no memory to choose.
Result<> adopt_memory_policy(const json::object& grant) {
  const bool enforced = text_at(grant, "enforcement") != "none";
  const bool binds_itself = text_at(grant, "instance") != "set";
  if (!(enforced || binds_itself) || !grant.contains("memory_policy")) return Done{};
  PartialRequest text;
  BINDD_TRY(text.set("bmem", text_at(grant, "memory_policy")));
  BINDD_ASSIGN(const Request request, text.checked());
  const Result<> set = set_own_memory_policy(request.memory, cpus_at(grant, "memory_nodes"));
  return enforced ? set : Done{};
}

void adopt_environment(const json::object& grant) {
  for (const char* name : kOccasionalVariables) unsetenv(name);
  for (const auto& [name, value] : job_environment(grant, chosen_slot())) {
    setenv(name.c_str(), value.c_str(), /*replace=*/1);
  }
  for (const auto& [name, value] : launcher_defaults(grant)) {
    setenv(name.c_str(), value.c_str(), /*replace=*/0);
  }
  // In a Slurm job MPICH would start its ranks through srun, as a step outside this binding.
  if (environment("SLURM_JOB_NUM_NODES") == "1") {
    setenv("HYDRA_LAUNCHER", "fork", /*replace=*/0);
  }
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

Result<int> run(const Invocation& invocation) {
  if (invocation.operands.empty()) return invalid("run needs a command after --");
  BINDD_ASSIGN(json::object parameters,
               acquire_parameters(invocation.request, {"slot", "cpus", "counted", "counted_unit",
                                                       "implicit", "reservation"}));
  BINDD_TRY(copy_user_flag("uid", parameters));
  parameters["run"] = true;
  const Result<std::string> file = find_command(invocation.operands.front());
  if (!file) return report_failed_start(file.error());

  BINDD_ASSIGN(const json::object grant, call_agent("Acquire", std::move(parameters)));
  BINDD_TRY(adopt_memory_policy(grant));
  adopt_environment(grant);
  if (std::exchange(FLAGS_json, false)) BINDD_TRY(print_json(grant));  // only one object
  return report_failed_start(become(*file, invocation.operands));
}

}  // namespace

Verb run_verb() {
  return {
      .name = "run",
      .summary = "run a command on CPUs of its own",
      .usage = "[REQUEST] [-job ID] [-wait] -- COMMAND...",
      .description =
          "Acquires CPUs, binds itself to them and becomes the command. The binding ends\n"
          "with the command's last process. If the job exists, the command joins it.",
      .flags = {{"job", "ID", "the job to make or to join (run-PID)"},
                {"source", "NAME"},
                {"slot", "K"},
                {"wait"},
                {"timeout", "SECONDS"},
                {"uid", "USER"},
                {"cpus", "LIST"},
                {"counted", "N"},
                {"counted_unit", "UNIT"},
                {"implicit"},
                {"gpus", "DEVICES"},
                {"reservation", "NAME"}},
      .takes_request = true,
      .operands = Operands::kCommand,
      .example = "bindctl run -bunit X -wait -- ./solver input.dat",
      .main = run,
  };
}

}  // namespace bindd::cli
