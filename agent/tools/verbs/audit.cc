#include <algorithm>
#include <set>

#include "agent/base/layout.h"
#include "agent/base/text.h"
#include "agent/cli/output.h"
#include "agent/cli/verbs/verbs.h"
#include "agent/tools/audit/findings.h"
#include "agent/tools/audit/shield_findings.h"
#include "agent/tools/gpu_strangers.h"
#include "cgroup/cpuset.h"

namespace bindd::cli {
namespace {

constexpr Milliseconds kUsualSample = 500;
constexpr Milliseconds kLongestSample = 3'600'000;

struct AuditOptions {
  bool repair = false;
  std::vector<FindingKind> ignored;
  std::optional<Milliseconds> sample;
  bool scheduler = false;
  Path cgroup_root;
  Path slurm_state_dir = "/run/bindd-slurm";

  static void fields(auto& self, auto&& field) {
    field({"repair", "", "bind again each job whose cpuset is wrong or whose threads have escaped"},
          self.repair);
    field({"ignore", "KINDS", "kinds of finding to leave out, such as stranger,crowding"},
          self.ignored);
    field(duration_field("sample", "how long to watch for busy threads (0.5)"), self.sample);
    field({"scheduler", "", "audit the scheduler's cgroups even if an agent runs"}, self.scheduler);
    field({"cgroup_root", "PATH", "look for a scheduler's jobs only below this cgroup"},
          self.cgroup_root);
    field({"slurm_state_dir", "DIR", "where Slurm's adapter notes unbound jobs (/run/bindd-slurm)"},
          self.slurm_state_dir);
  }
  bool ignores(FindingKind kind) const { return std::ranges::count(ignored, kind) > 0; }
};

struct AuditAnswer {
  std::string_view basis;
  int64_t jobs = 0;
  std::vector<Finding> repaired;
  std::vector<Finding> findings;

  static void fields(auto& self, auto&& field) {
    field(always("basis"), self.basis);
    field(always("jobs"), self.jobs);
    field(always("repaired"), self.repaired);
    field(always("findings"), self.findings);
  }
};

// Findings point into `holders`, so it is moved and never copied.
struct Audit {
  std::vector<Holder> holders;
  std::vector<Finding> findings;
};

Audit examine(std::vector<Holder> holders, const AuditOptions& options, bool host_is_real = true) {
  Audit audit{std::move(holders)};
  const auto add = [&](std::vector<Finding> findings) {
    for (Finding& finding : findings) {
      if (!options.ignores(finding.kind)) audit.findings.push_back(std::move(finding));
    }
  };
  const Result<Hierarchy> hierarchy = find_hierarchy();
  if (host_is_real) correct_suspensions(audit.holders, hierarchy ? &*hierarchy : nullptr);
  note_unbound_slurm_jobs(options.slurm_state_dir, audit.holders);
  add(find_unbound(audit.holders));
  add(find_overlaps(audit.holders));
  if (!host_is_real) return audit;
  if (hierarchy) add(find_wrong_cpusets(audit.holders, *hierarchy));
  if (hierarchy) add(find_shield_faults(audit.holders, *hierarchy));
  const Milliseconds sample = options.sample.value_or(kUsualSample);
  add(find_misplaced_threads(audit.holders, sample_processes(audit.holders, sample),
                             hierarchy ? &*hierarchy : nullptr));
  return audit;
}

Result<Audit> audit_scheduler(const AuditOptions& options) {
  BINDD_ASSIGN(const Hierarchy hierarchy, find_hierarchy());
  BINDD_ASSIGN(const std::string root,
               hierarchy.directory(options.cgroup_root.string()).context("-cgroup_root"));
  if (!exists(root)) {
    return Error{ErrorKind::kNotFound,
                 fmt::format("-cgroup_root: there is no cgroup {}", quote(root))};
  }
  std::vector<Holder> holders = holders_from_cgroups(hierarchy, root);
  // On v1 a Slurm that makes no cpusets still tracks its jobs in the freezer.
  if (holders.empty() && !hierarchy.unified && options.cgroup_root.empty()) {
    holders = holders_from_cgroups(hierarchy, parent_of(hierarchy.mount) + "/freezer");
  }
  return examine(std::move(holders), options);
}

// Jobs come, go and move during the audit: only what is found of an unchanged grant counts, and
// a process that has joined a new one is neither a stranger nor an escapee.
Result<Audit> audit_agent(Agent& agent, const AuditOptions& options) {
  BINDD_ASSIGN(const HostStatus before, agent.call(HostStatusCall{}));
  const bool host_is_real = before.enforcement != Enforcement::kNone;
  Audit audit = examine(holders_from_status(before), options, host_is_real);
  if (audit.findings.empty()) return audit;

  BINDD_ASSIGN(const HostStatus after, agent.call(HostStatusCall{}));
  const std::vector<Holder> now = holders_from_status(after);
  std::map<pid_t, GrantNumber> grants_now;
  for (const Process& process : sample_processes(now, 0)) {
    if (process.holder != nullptr) grants_now[process.stat.id.pid] = process.holder->grant;
  }
  std::erase_if(audit.findings, [&](const Finding& finding) {
    const auto is_unchanged = [&](const Holder& holder) {
      return holder.grant == finding.holder->grant && holder.cpus == finding.holder->cpus;
    };
    const auto joined = grants_now.find(finding.pid);
    const bool has_joined = joined != grants_now.end() && (finding.kind == FindingKind::kStranger ||
                                                           joined->second != finding.holder->grant);
    if (finding.kind == FindingKind::kUnbound) return false;
    return has_joined || std::none_of(now.begin(), now.end(), is_unchanged);
  });
  return audit;
}

std::vector<Finding> find_gpu_strangers(const Invocation& invocation, HostStatus status) {
  status.warnings.clear();
  fetch_gpu_strangers(invocation, status);
  for (const std::string& warning : status.warnings) warn(warning);
  std::vector<Finding> findings(status.gpu_strangers.size(), {.kind = FindingKind::kStranger});
  for (size_t at = 0; at < findings.size(); ++at) {
    findings[at].pid = status.gpu_strangers[at].pid;
    findings[at].message = stranger_text(status.gpu_strangers[at], status);
  }
  return findings;
}

// Gives whether any job was repaired.
bool repair(Agent& agent, const Audit& audit) {
  std::set<const Holder*> tried;
  bool repaired = false;
  for (const Finding& finding : audit.findings) {
    if (!finding.is_repairable() || !tried.insert(finding.holder).second) continue;
    const Holder& holder = *finding.holder;
    const Result<Grant> answer =
        agent.call(RepairCall{{{holder.job, holder.source, holder.creator}}});
    if (!answer) warn(fmt::format("cannot repair {}: {}", holder.label(), answer.error().message));
    repaired |= static_cast<bool>(answer);
  }
  return repaired;
}

std::vector<Finding> no_longer_found(const Audit& before, const Audit& after) {
  std::vector<Finding> gone = before.findings;
  std::erase_if(gone, [&](const Finding& old) {
    const auto is_same = [&](const Finding& finding) {
      return finding.kind == old.kind && finding.pid == old.pid &&
             finding.holder->grant == old.holder->grant;
    };
    return !old.is_repairable() ||
           std::any_of(after.findings.begin(), after.findings.end(), is_same);
  });
  return gone;
}

// Its socket, or the directory of the system's, outlasts an agent. A host that never had one is
// audited as a trial, and nothing is missing there.
bool expects_agent(const std::string& socket, const AuditOptions& options) {
  if (exists(socket)) return true;
  return options.cgroup_root.empty() && (socket != kSystemSocket || exists(parent_of(socket)));
}

struct AuditCommand : Command {
  AuditOptions options;
  std::vector<Finding> on_gpus;

  void declare(Flags& flags) override { flags.add(options); }

  Result<int> run(const Invocation& invocation) override {
    if (options.sample > kLongestSample) return invalid("-sample: the limit is one hour");
    if (options.scheduler) return run_on_scheduler();
    Result<Agent> agent = invocation.connect();
    const Result<HostStatus> status = agent ? agent->call(HostStatusCall{}) : agent.error();
    if (status && status->mode == AgentMode::kEnforcing) {
      if (!options.ignores(FindingKind::kStranger))
        on_gpus = find_gpu_strangers(invocation, *status);
      return run_on_agent(*agent);
    }
    if (!status && status.error().kind != ErrorKind::kUnreachable) return status.error();

    if (!prints_json) {
      warn(fmt::format("{}, so the audit checks the scheduler's cgroups",
                       status ? "the agent binds nothing" : "no agent answers"));
    }
    if (status || options.ignores(FindingKind::kUnreachable) ||
        !expects_agent(invocation.socket_path(), options)) {
      return run_on_scheduler();
    }
    return run_on_scheduler({{.kind = FindingKind::kUnreachable,
                              .message = "no new job is bound: " + status.error().message}});
  }

  Result<int> run_on_scheduler(std::vector<Finding> findings = {}) const {
    if (options.repair) warn("-repair: a scheduler's cgroups are never changed");
    BINDD_ASSIGN(const Audit found, audit_scheduler(options));
    findings.insert(findings.end(), found.findings.begin(), found.findings.end());
    return show({"scheduler", std::ssize(found.holders), {}, findings});
  }

  Result<int> run_on_agent(Agent& agent) const {
    BINDD_ASSIGN(const Audit found, audit_agent(agent, options));
    if (!options.repair || !repair(agent, found)) {
      return show({"agent", std::ssize(found.holders), {}, found.findings});
    }
    BINDD_ASSIGN(const Audit left, audit_agent(agent, options));
    return show({"agent", std::ssize(left.holders), no_longer_found(found, left), left.findings});
  }

  Result<int> show(AuditAnswer answer) const {
    answer.findings.insert(answer.findings.end(), on_gpus.begin(), on_gpus.end());
    std::string text;
    for (const Finding& finding : answer.repaired) {
      text += fmt::format("repaired {}: {}\n", to_string(finding.kind), finding.message);
    }
    for (const Finding& finding : answer.findings) {
      text += fmt::format("{}: {}\n", to_string(finding.kind), finding.message);
    }
    text += fmt::format("{} in {} of the {}", count_of(std::ssize(answer.findings), "finding"),
                        count_of(answer.jobs, "job"), answer.basis);
    if (!options.repair && std::ranges::any_of(answer.findings, &Finding::is_repairable)) {
      text += "; -repair mends cpusets, escapes and shields";
    }
    BINDD_TRY(print_answer(answer, text + '\n'));
    return answer.findings.empty() ? 0 : 1;
  }
};

}  // namespace

Verb audit_verb() {
  return {
      .name = "audit",
      .summary = "check that jobs run where they were bound",
      .usage = "[-repair] [-ignore KINDS]",
      .description =
          "Compares the grants with each cgroup's CPUs and each thread's mask, and names\n"
          "what differs: cpuset, escape, overlap, crowding or stranger. It also names jobs\n"
          "that run unbound, and an agent that is unreachable. It exits 1 if any finding is\n"
          "left. With no agent it audits Slurm's or PBS's cgroups.",
      .example = "bindctl audit -ignore crowding",
      .command = make_command<AuditCommand>,
  };
}

}  // namespace bindd::cli
