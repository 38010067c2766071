// What else on the host counts CPUs or binds processes.
#include <algorithm>
#include <array>

#include "agent/base/layout.h"
#include "agent/base/text.h"
#include "agent/client/job_environment.h"
#include "agent/enforce/process.h"
#include "agent/tools/doctor/checks.h"
#include "cgroup/cpuset.h"

namespace bindd::cli {
namespace {

struct Rival {
  std::string_view name;
  std::string_view deed;
  std::string_view fix;
};

constexpr std::array kRivals = {
    Rival{"numad", "rebinds busy processes", "systemctl disable --now numad"},
    Rival{"cgrulesengd", "moves processes between cgroups",
          "stop that daemon, or take cpuset out of every rule in /etc/cgrules.conf"},
};

struct Capacity {
  int64_t cores = 0;
  int64_t threads = 0;
};

Capacity capacity_of(const HostDescription& host, const CpuSet& withheld) {
  Capacity capacity;
  for (const CpuSet& core : cores_of(host)) {
    const int threads = (core - withheld).size();
    capacity.threads += threads;
    if (threads > 0) ++capacity.cores;
  }
  return capacity;
}

void compare_count(const SchedulerCount& count, const CheckContext& context, Report& report) {
  const CpuSet withheld = context.status.withheld | context.status.offline;
  const Capacity capacity = capacity_of(context.description, withheld | count.unseen);
  const bool by_thread = context.config.scheduler_cpu == CpuUnit::kThread;
  const int64_t ours = by_thread ? capacity.threads : capacity.cores;
  const int64_t theirs = by_thread ? count.threads : count.cores;
  const std::string_view unit = by_thread ? "thread" : "core";
  if (theirs == ours && count.fix.empty()) {
    return report.ok(
        fmt::format("the scheduler and the agent both count {}", count_of(ours, unit)));
  }
  if (theirs == ours) {
    return report.fault(fmt::format("{} withholds {}, and the agent withholds {}", count.scheduler,
                                    name_cpus(count.withheld), name_cpus(withheld)),
                        count.fix, count.changes);
  }
  std::string fix = fmt::format("make {} come to {}", count.setting, count_of(ours, unit));
  if (count.threads == count.cores && theirs == (by_thread ? capacity.cores : capacity.threads)) {
    fix += fmt::format(R"(, or set scheduler_cpu to "{}")", by_thread ? "core" : "thread");
  }
  report.fault(
      fmt::format("{} counts {} and the agent has {}{}{}", count.scheduler, count_of(theirs, unit),
                  ours,
                  withheld.empty() ? "" : fmt::format(" (it withholds {})", name_cpus(withheld)),
                  theirs > ours ? ": jobs are sent that cannot fit" : ": some CPUs stay idle"),
      count.fix.empty() ? fix : count.fix, count.changes);
}

// The default roots of agents other than `ours` in which jobs run.
std::vector<std::string> other_agents(const Hierarchy& hierarchy, const std::string& ours) {
  std::vector<std::string> roots = child_cgroups(hierarchy.mount);
  for (std::string& scope : child_cgroups(hierarchy.mount + "/bindd.slice")) {
    roots.push_back(std::move(scope));
  }
  const auto runs_job = [](const std::string& cgroup) {
    return name_of(cgroup).starts_with("grant-") && !processes_below(cgroup).empty();
  };
  std::erase_if(roots, [&](const std::string& root) {
    if (root == ours || !name_of(root).starts_with("bindd")) return true;
    const std::vector<std::string> cgroups = child_cgroups(root);
    return std::none_of(cgroups.begin(), cgroups.end(), runs_job);
  });
  return roots;
}

}  // namespace

void check_count(CheckContext& context, Report& report) {
  if (context.counts.empty()) return report.skip("no scheduler says how many CPUs this host has");
  if (!context.agent) return report.skip("there is no agent to compare with");

  for (const SchedulerCount& count : context.counts) compare_count(count, context, report);
}

void check_rivals(CheckContext& context, Report& report) {
  for (const pid_t pid : all_pids()) {
    const std::optional<ProcessStat> process = find_process(pid);
    for (const Rival& rival : kRivals) {
      // Any user can take such a name, and none but root can move another's processes.
      if (!process || process->name != rival.name || effective_uid_of(pid) != 0) continue;
      report.fault(fmt::format("{} (process {}) {}", rival.name, pid, rival.deed),
                   std::string(rival.fix));
    }
  }
  const Result<Hierarchy> hierarchy = find_hierarchy();
  if (hierarchy && !context.job_cgroup.empty()) {
    for (const std::string& root : other_agents(*hierarchy, parent_of(context.job_cgroup))) {
      report.fault(
          fmt::format("another agent has jobs in {}, which this agent does not know", root),
          "let those jobs end, and run only one agent on each host");
    }
  }
  report.ok("no other binder is known to run");
}

}  // namespace bindd::cli
