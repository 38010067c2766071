// The agent itself: its configuration, its socket, and whether what it binds stays bound.
#include <sys/stat.h>
#include <sys/wait.h>

#include <array>
#include <tuple>

#include "agent/base/text.h"
#include "agent/enforce/affinity.h"
#include "agent/enforce/host_cpus.h"
#include "agent/tools/doctor/checks.h"
#include "cgroup/cpuset.h"
#include "cgroup/systemd.h"

namespace bindd::cli {
namespace {

constexpr const char* kNoAgent = "there is no agent to ask";

// A child that does nothing until it is destroyed.
class IdleProcess {
 public:
  IdleProcess() {
    std::array<int, 2> ends{};
    if (pipe2(ends.data(), O_CLOEXEC) != 0) return;
    const UniqueFd awaited(ends[0]);
    lifeline_.reset(ends[1]);
    pid_ = fork();
    if (pid_ != 0) return;
    lifeline_.reset();
    char byte = 0;
    _exit(read(awaited.get(), &byte, 1) < 0 ? 1 : 0);
  }
  IdleProcess(const IdleProcess&) = delete;
  IdleProcess& operator=(const IdleProcess&) = delete;
  ~IdleProcess() {
    lifeline_.reset();
    if (pid_ > 0) waitpid(pid_, nullptr, 0);
  }

  pid_t pid() const { return pid_; }

 private:
  UniqueFd lifeline_;
  pid_t pid_ = -1;
};

Result<> ask_agent(CheckContext& context) {
  BINDD_ASSIGN(Agent agent, context.invocation.connect());
  BINDD_ASSIGN(context.status, agent.call(HostStatusCall{}));
  BINDD_ASSIGN(context.description, agent.call(TopologyCall{}));
  context.agent = std::move(agent);
  return Done{};
}

void explain_unreachable(const std::string& path, const Error& error, Report& report) {
  struct stat status{};
  if (error.kind == ErrorKind::kInvalid) {
    report.fault(error.message, "correct -socket, -deadline or $BINDD_SOCKET");
  } else if (stat(path.c_str(), &status) != 0 && errno != EACCES) {
    report.fault(fmt::format("there is no socket {}", path),
                 "systemctl enable --now bindd.socket; or name another socket with -socket");
  } else if (access(path.c_str(), W_OK) != 0) {
    report.fault(fmt::format("you may not use {}", path),
                 "give the socket mode 0666, and its directory 0755");
  } else if (!S_ISSOCK(status.st_mode)) {
    report.fault(fmt::format("{} is not a socket", path),
                 "remove that file, then systemctl restart bindd.socket");
  } else {
    report.fault(error.message,
                 "systemctl restart bindd; journalctl -u bindd says what stopped it");
  }
}

void judge_binding(const Grant& grant, pid_t pid, CheckContext& context, Report& report) {
  const CpuSet& granted = grant.cpus;
  const Result<CpuSet> mask = affinity_of(pid);
  if (!mask || *mask != granted) {
    return report.fault(fmt::format("a test process was granted {} but runs on {}",
                                    name_cpus(granted), mask ? mask->to_string() : "unknown CPUs"),
                        "stop whatever else sets masks, and see that no override sets binstance");
  }
  if (grant.enforcement != Enforcement::kCgroup) {
    const std::string why = join(grant.warnings, "; ");
    if (context.status.enforcement == Enforcement::kCgroup && geteuid() == 0) {
      return report.fault(
          fmt::format("a test process got only a mask: {}", why),
          "mend the cause that is named above; from a scheduler's job, run the doctor outside it");
    }
    return report.ok(fmt::format("a test process read back {}, by affinity", name_cpus(granted)));
  }
  context.job_cgroup = grant.cgroup;
  std::ignore = set_affinity(pid, online_cpus());
  if (const Result<CpuSet> widened = affinity_of(pid); widened && *widened != granted) {
    return report.fault(
        fmt::format("a test process left {} for {}", name_cpus(granted), *widened),
        fmt::format("stop whatever else writes the cpuset of {}", context.job_cgroup));
  }
  report.ok(
      fmt::format("a test process read back {}, and could not widen its mask", name_cpus(granted)));
}

Result<> try_binding(const JobName& job, CheckContext& context, Report& report) {
  const IdleProcess process;
  if (process.pid() < 0) return errno_error(ErrorKind::kBusy, "fork");
  AcquireCall call{.job = job.id, .source = *job.source, .pid = process.pid()};
  BINDD_TRY(call.request.set("binding", "bunit=T,bamount=1,binstance=set"));
  BINDD_TRY(context.agent->call(call));
  BINDD_ASSIGN(const Grant grant, context.agent->call(AttachCall{job, process.pid()}));
  judge_binding(grant, process.pid(), context, report);
  return Done{};
}

// The innermost service or scope around a cgroup; empty if it lies among the slices.
std::string unit_around(std::string directory, const Hierarchy& hierarchy) {
  for (; is_within(directory, hierarchy.mount); directory = parent_of(directory)) {
    if (directory.ends_with(".service") || directory.ends_with(".scope")) return directory;
  }
  return "";
}

}  // namespace

void check_config(CheckContext& context, Report& report) {
  Result<Config> config = load_config(config_path(context.options.config));
  if (!config) {
    return report.fault(config.error().message, "correct the file, then systemctl reload bindd");
  }
  context.config = *std::move(config);
  const std::optional<VerifierConfig>& verifier = context.config.verifier;
  if (verifier && geteuid() == 0 && access(verifier->program.c_str(), X_OK) != 0) {
    report.fault(fmt::format("the verifier {} cannot be run", verifier->program),
                 "install the verifier with mode 0755, or remove the `verifier` key");
  }
  report.ok("the configuration is valid");
}

void check_socket(CheckContext& context, Report& report) {
  if (const Result<> asked = ask_agent(context); !asked) {
    return explain_unreachable(context.invocation.socket_path(), asked.error(), report);
  }

  const std::string& path = context.agent->socket();
  struct stat file{};
  if (!context.invocation.user && stat(path.c_str(), &file) == 0 && file.st_uid == 0 &&
      (file.st_mode & S_IWOTH) == 0) {
    report.fault(
        fmt::format("jobs' users may not use {}", path),
        "give the socket mode 0666 (SocketMode=0666): the agent checks each caller itself");
  }
  report.ok(
      fmt::format("the agent answers on {}, and is {}", path, to_string(context.status.mode)));
}

void check_cgroup(CheckContext& context, Report& report) {
  if (context.invocation.user) return report.skip("a user's own agent binds by affinity");
  const Result<Hierarchy> hierarchy = find_hierarchy();
  if (!hierarchy) {
    return report.fault("no mounted cgroup hierarchy has the cpuset controller",
                        "take cgroup_disable=cpuset off the kernel's command line; in a container, "
                        "delegate cpuset to it");
  }
  const Enforcement enforcement = context.status.enforcement;
  const std::string why = join(context.status.warnings, "; ");
  if (context.agent && enforcement == Enforcement::kNone) {
    report.fault("the agent binds no process", "start bindd without -enforce none and -topology");
  } else if (enforcement == Enforcement::kAffinity) {
    report.fault("the agent sets only masks, which a job can undo",
                 why.empty() ? "start bindd as root, without -enforce affinity"
                             : fmt::format("mend this, then restart bindd: {}", why));
  }
  report.ok(fmt::format("cpuset is on cgroup {}, at {}", hierarchy->unified ? "v2" : "v1",
                        hierarchy->mount));
}

void check_binding(CheckContext& context, Report& report) {
  if (!context.agent) return report.skip(kNoAgent);
  if (context.status.mode != AgentMode::kEnforcing ||
      context.status.enforcement == Enforcement::kNone) {
    return report.skip("the agent is set to bind nothing");
  }
  const JobName job{fmt::format("doctor-{}", getpid()), "doctor"};
  const Result<> tried = try_binding(job, context, report);
  std::ignore = context.agent->call(ReleaseCall{job});
  if (tried) return;
  const Error& error = tried.error();
  if (error.kind == ErrorKind::kBusy)
    return report.skip(fmt::format("no CPU is free: {}", error.message));
  if (error.kind == ErrorKind::kDenied) return report.skip("only root may make a test binding");
  report.fault(fmt::format("a test binding of one thread failed: {}", error.message),
               error.kind == ErrorKind::kEnforcement
                   ? "mend the cause that is named above"
                   : "see that filter, reserved_cpus, overrides and the verifier leave a thread");
}

void check_delegation(CheckContext& context, Report& report) {
  const Result<Hierarchy> hierarchy = find_hierarchy();
  if (!hierarchy || context.job_cgroup.empty()) return report.skip("no test cgroup was made");
  const std::string root = parent_of(context.job_cgroup);
  const Result<CpuSet> offered = hierarchy->effective_cpus(root);
  if (const CpuSet missing = offered ? context.status.free - *offered : CpuSet();
      !missing.empty()) {
    report.fault(fmt::format("{} lacks {}, which the agent would grant", root, name_cpus(missing)),
                 "add the missing CPUs to cpuset.cpus in that cgroup and its ancestors, or "
                 "withhold them with reserved_cpus");
  }
  if (hierarchy->unified && booted_with_systemd()) {
    const std::string unit = unit_around(root, *hierarchy);
    if (unit.empty() || name_of(unit) == "bindd.service") {
      report.fault(
          fmt::format("{}{}", root,
                      unit.empty()
                          ? " is in no delegated unit: daemon-reload may undo the jobs' cpusets"
                          : " is in the agent's own service: a restart kills the jobs"),
          "start bindd without -cgroup_root, or name a cgroup of a separate unit that has "
          "Delegate=cpuset");
    }
  }
  report.ok(fmt::format("jobs' cgroups are made in {}", root));
}

}  // namespace bindd::cli
