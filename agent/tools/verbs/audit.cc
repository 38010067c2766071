#include <algorithm>
#include <functional>

#include "agent/base/text.h"
#include "agent/cli/agent.h"
#include "agent/cli/flags.h"
#include "agent/cli/output.h"
#include "agent/cli/verbs/verbs.h"
#include "agent/tools/audit/findings.h"
#include "agent/tools/name_list.h"
#include "cgroup/cpuset.h"

DEFINE_bool(repair, false, "apply the agent's grants again where they are not kept");
DEFINE_bool(scheduler, false, "audit the scheduler's cgroups even if an agent runs");
DEFINE_string(cgroup_root, "", "look for a scheduler's jobs only below this cgroup");
DEFINE_string(ignore, "", "kinds of finding to leave out, such as stranger,crowding");
DEFINE_string(sample, "0.5", "how long to watch for busy threads (0.5)");

namespace bindd::cli {
namespace {

constexpr Milliseconds kLongestSample = 3'600'000;

struct Options {
  std::set<std::string_view> ignored;
  Milliseconds sample = 0;
  Result<Hierarchy> hierarchy = find_hierarchy();
};

// Findings point into `holders`, so it is moved and never copied.
struct Audit {
  std::vector<Holder> holders;
  std::vector<Finding> findings;
};

Audit examine(std::vector<Holder> holders, const Options& options, bool host_is_real = true) {
  Audit audit{std::move(holders)};
  const auto add = [&](std::vector<Finding> findings) {
    for (Finding& finding : findings) {
      if (!options.ignored.contains(finding.kind)) audit.findings.push_back(std::move(finding));
    }
  };
  add(find_overlaps(audit.holders));
  if (!host_is_real) return audit;
  if (options.hierarchy) add(find_wrong_cpusets(audit.holders, *options.hierarchy));
  add(find_misplaced_threads(audit.holders, survey_processes(audit.holders, options.sample)));
  return audit;
}

Result<Audit> audit_scheduler(const Options& options) {
  if (!options.hierarchy) return options.hierarchy.error();
  const Hierarchy& hierarchy = *options.hierarchy;
  BINDD_ASSIGN(const std::string root,
               hierarchy.directory(FLAGS_cgroup_root).context("-cgroup_root"));
  if (!exists(root)) {
    return Error{ErrorKind::kNotFound,
                 fmt::format("-cgroup_root: there is no cgroup {}", quote(root))};
  }
  std::vector<Holder> holders = holders_from_cgroups(hierarchy, root);
  // On v1 a Slurm that makes no cpusets still tracks its jobs in the freezer.
  if (holders.empty() && !hierarchy.unified && FLAGS_cgroup_root.empty()) {
    holders = holders_from_cgroups(hierarchy, parent_of(hierarchy.mount) + "/freezer");
  }
  return examine(std::move(holders), options);
}

// Jobs come, go and move during the survey: only what is found of an unchanged grant counts, and
// a process that has joined a new one is neither a stranger nor an escapee.
Result<Audit> audit_agent(Agent& agent, const Options& options) {
  BINDD_ASSIGN(const json::object before, agent.call("Status", {}));
  const bool host_is_real = text_at(before, "enforcement") != "none";
  Audit audit = examine(holders_from_status(before), options, host_is_real);
  if (audit.findings.empty()) return audit;

  BINDD_ASSIGN(const json::object after, agent.call("Status", {}));
  const std::vector<Holder> now = holders_from_status(after);
  std::map<pid_t, GrantNumber> grants_now;
  for (const Process& process : survey_processes(now, 0)) {
    if (process.holder != nullptr) grants_now[process.stat.id.pid] = process.holder->grant;
  }
  std::erase_if(audit.findings, [&](const Finding& finding) {
    const auto is_unchanged = [&](const Holder& holder) {
      return holder.grant == finding.holder->grant && holder.cpus == finding.holder->cpus;
    };
    const auto joined = grants_now.find(finding.pid);
    const bool has_joined = joined != grants_now.end() &&
                            (finding.kind == "stranger" || joined->second != finding.holder->grant);
    return has_joined || std::none_of(now.begin(), now.end(), is_unchanged);
  });
  return audit;
}

// Gives whether any job was repaired.
bool repair(Agent& agent, const Audit& audit) {
  std::set<const Holder*> tried;
  bool repaired = false;
  for (const Finding& finding : audit.findings) {
    if (!finding.is_repairable() || !tried.insert(finding.holder).second) continue;
    const Holder& holder = *finding.holder;
    json::object job{{"job", holder.job}, {"creator", *holder.creator}};
    if (!holder.source.empty()) job["source"] = holder.source;
    const Result<json::object> answer = agent.call("Repair", std::move(job));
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

std::string counted(size_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

Result<int> show(const Audit& audit, std::string_view basis,
                 const std::vector<Finding>& repaired = {}) {
  std::string text;
  const auto list = [&](const std::vector<Finding>& findings, std::string_view prefix) {
    json::array objects;
    for (const Finding& finding : findings) {
      objects.push_back(finding.to_json());
      text += fmt::format("{}{}: {}\n", prefix, finding.kind, finding.message);
    }
    return objects;
  };
  json::object answer{{"basis", basis}, {"jobs", audit.holders.size()}};
  answer["repaired"] = list(repaired, "repaired ");
  answer["findings"] = list(audit.findings, "");
  text += fmt::format("{} in {} of the {}", counted(audit.findings.size(), "finding"),
                      counted(audit.holders.size(), "job"), basis);
  if (!FLAGS_repair && std::any_of(audit.findings.begin(), audit.findings.end(),
                                   std::mem_fn(&Finding::is_repairable))) {
    text += "; -repair mends cpusets and escapes";
  }
  BINDD_TRY(print_answer(answer, text + '\n'));
  return audit.findings.empty() ? 0 : 1;
}

// The agent, if there is one and it binds jobs.
Result<std::optional<Agent>> enforcing_agent() {
  if (FLAGS_scheduler) return std::optional<Agent>();
  Result<Agent> agent = Agent::connect();
  if (!agent) {
    if (agent.error().kind != ErrorKind::kUnreachable) return agent.error();
    if (!FLAGS_json) warn("no agent answers, so this audits the scheduler's cgroups");
    return std::optional<Agent>();
  }
  BINDD_ASSIGN(const json::object status, agent->call("Status", {}));
  if (text_at(status, "mode") == "enforcing") return std::optional(*std::move(agent));
  if (!FLAGS_json) warn("the agent binds nothing, so this audits the scheduler's cgroups");
  return std::optional<Agent>();
}

Result<int> audit(const Invocation& /*invocation*/) {
  Options options;
  BINDD_ASSIGN(options.ignored, parse_names(FLAGS_ignore, kFindingKinds).context("-ignore"));
  BINDD_ASSIGN(options.sample, parse_duration(FLAGS_sample).context("-sample"));
  if (options.sample > kLongestSample) return invalid("-sample: it may be an hour at most");

  BINDD_ASSIGN(std::optional<Agent> agent, enforcing_agent());
  if (!agent) {
    if (FLAGS_repair) warn("-repair: a scheduler's cgroups are never changed");
    BINDD_ASSIGN(const Audit found, audit_scheduler(options));
    return show(found, "scheduler");
  }
  BINDD_ASSIGN(const Audit found, audit_agent(*agent, options));
  if (!FLAGS_repair || !repair(*agent, found)) return show(found, "agent");
  BINDD_ASSIGN(const Audit left, audit_agent(*agent, options));
  return show(left, "agent", no_longer_found(found, left));
}

}  // namespace

Verb audit_verb() {
  return {
      .name = "audit",
      .summary = "check that jobs run where they were bound",
      .usage = "[-repair] [-ignore KINDS]",
      .description =
          "Compares the grants with each cgroup's CPUs and each thread's mask, and names\n"
          "what differs: cpuset, escape, overlap, crowding or stranger. It exits 1 if any\n"
          "finding is left. With no agent it audits Slurm's or PBS's cgroups.",
      .flags = {{"repair"},
                {"ignore", "KINDS"},
                {"sample", "SECONDS"},
                {"scheduler"},
                {"cgroup_root", "PATH"}},
      .example = "bindctl audit -ignore crowding",
      .main = audit,
  };
}

}  // namespace bindd::cli
