#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <tuple>

#include "agent/base/environment.h"
#include "agent/base/file.h"
#include "agent/base/text.h"
#include "agent/cli/callers_gpus.h"
#include "agent/cli/output.h"
#include "agent/cli/verbs/verbs.h"
#include "agent/client/job_environment.h"

namespace bindd::cli {
namespace {

struct OwnService {
  std::string name;
  std::string cgroup;
};

// On cgroup v1, systemd has a hierarchy of its own, whose line comes before that of v2.
Result<OwnService> find_own_service() {
  const Error misplaced = invalid(
      "unit binds the system service that runs it: put 'ExecStartPre=+bindctl unit ...' in the "
      "unit file, or use 'bindctl run' for a command");
  // A login over SSH may lie inside ssh.service, but does not inherit this variable.
  if (environment("INVOCATION_ID").empty()) return misplaced;
  BINDD_ASSIGN(const std::string lines, read_file("/proc/self/cgroup"));
  for (const std::string_view line : split(lines, '\n')) {
    const bool is_v1 = line.find(":name=systemd:") != std::string_view::npos;
    if (!is_v1 && !line.starts_with("0::")) continue;
    std::string cgroup = is_v1 ? "/sys/fs/cgroup/systemd" : "/sys/fs/cgroup";
    for (const std::string_view name : split(line.substr(line.find('/') + 1), '/')) {
      cgroup += fmt::format("/{}", name);
      if (name.ends_with(".slice")) continue;
      if (!name.ends_with(".service") || name.starts_with("user@")) return misplaced;
      // systemd puts an underscore before a name that could be taken for a controller's file.
      return OwnService{std::string(name.substr(name.starts_with('_') ? 1 : 0)), cgroup};
    }
  }
  return misplaced;
}

// In the form of EnvironmentFile=. Neither a unit's name nor any other value has a single quote.
std::string environment_file(const Grant& grant) {
  Variables variables = job_environment(grant, std::nullopt);
  const GpuVariables gpus = gpu_variables(grant, std::nullopt, GpuSurroundings::of_this_process());
  variables.insert(variables.end(), gpus.set.begin(), gpus.set.end());
  std::string text;
  for (const auto& [name, value] : variables) text += fmt::format("{}='{}'\n", name, value);
  return text;
}

// systemd gives this command, too, the variables in the file of the service's last start. They
// would limit the choice of GPUs, and would show another job's GPUs to a service that runs unbound.
void forget_last_start(const std::string& env_file) {
  std::error_code error;
  if (!std::filesystem::is_regular_file(std::filesystem::symlink_status(env_file, error))) return;
  const Result<std::string> text = read_file(env_file);
  if (!text || !text->starts_with("BINDD_JOB='")) return;
  for (const std::string_view line : split(*text, '\n')) {
    const std::string name(line.substr(0, line.find('=')));
    if (line == fmt::format("{}='{}'", name, environment(name.c_str()))) unsetenv(name.c_str());
  }
  unlink(env_file.c_str());
}

struct UnitCommand : Command {
  AcquireCall call{.detail = true};
  Path env_file;

  void declare(Flags& flags) override {
    flags.add(call, /*except=*/{"job",         "source", "attempt",     "ttl",     "pid",
                                "cgroup",      "cpus",   "overlap",     "counted", "counted_unit",
                                "implicit",    "gpus",   "reservation", "run",     "join",
                                "slot",        "rank",   "brief",       "detail",  "visible_gpus",
                                "allowed_gpus"});
    flags.add({"env_file", "FILE", "write the job's variables there, for EnvironmentFile="},
              env_file);
  }

  Result<int> run(const Invocation& invocation) override {
    if (invocation.user) return invalid("-user: only the system's agent can bind a service");
    BINDD_ASSIGN(const OwnService service, find_own_service());
    if (geteuid() != 0) {
      return Error{ErrorKind::kDenied,
                   "only root may bind a service: write the line with a plus, as "
                   "'ExecStartPre=+bindctl unit ...'"};
    }
    if (!env_file.empty()) forget_last_start(env_file.string());
    call.job = service.name;
    call.cgroup = service.cgroup;
    BINDD_TRY(call.check());
    const JobName job{call.job, "", 0};
    const ReleaseCall release{.job = job, .force = true};

    Result<Grant> held = acquire(call, invocation);
    // An earlier start may still hold another request, if that start left processes behind, or if
    // the agent was down in between.
    if (!held && held.error().kind == ErrorKind::kInvalid && invocation.call(release))
      held = acquire(call, invocation);
    BINDD_TRY(held);
    const Result<Grant> bound = bind(job, *held, invocation);
    if (bound) return print_grant(*bound);
    // With ExecStartPre=-, the service starts all the same, and must then hold nothing.
    std::ignore = invocation.call(release);
    return bound.error();
  }

  Result<Grant> bind(const JobName& job, Grant held, const Invocation& invocation) const {
    BINDD_ASSIGN(Grant bound,
                 invocation.call(AttachCall{
                     .job = job, .pid = getpid(), .in_place = true, .cgroup = call.cgroup}));
    // A mask would bind only this process, and systemd starts the service's other processes.
    if (bound.enforcement == Enforcement::kAffinity) {
      return Error{ErrorKind::kEnforcement,
                   fmt::format("only a cgroup can bind a service ({}); use 'ExecStart=bindctl run "
                               "...' instead",
                               bound.warnings.empty() ? "the agent runs with -enforce affinity"
                                                      : bound.warnings.front())};
    }
    if (held.memory_policy != MemoryMode::kNone && held.memory_policy != MemoryMode::kLocal) {
      warn(
          fmt::format("-bmem {} applies only to commands that the service starts with 'bindctl "
                      "run -job %n'",
                      to_string(held.memory_policy)));
    }
    held.gpu_enforcement = bound.gpu_enforcement;  // It decides how the variables count GPUs.
    // The service's own user may own the folder, so a link there is replaced and never followed.
    if (!env_file.empty() && !replace_file(env_file.string(), environment_file(held), 0644))
      return errno_error(ErrorKind::kInvalid, "-env_file: " + printable(env_file.string()));
    return bound;
  }
};

}  // namespace

Verb unit_verb() {
  return {
      .name = "unit",
      .summary = "bind the systemd service that runs this command",
      .usage = "[REQUEST] [-env_file FILE] [-wait]",
      .description =
          "For a line 'ExecStartPre=+bindctl unit ...' in a unit file. Binds every process\n"
          "of that service until the service stops. The processes stay in the service, and\n"
          "the job has the unit's name.",
      .example = "bindctl unit -cores 4 -env_file /run/db.env",
      .command = make_command<UnitCommand>,
  };
}

}  // namespace bindd::cli
