// Which holder each process belongs to, and which of its threads are busy.
#include <poll.h>

#include <algorithm>
#include <set>

#include "agent/base/text.h"
#include "agent/enforce/masks.h"
#include "agent/enforce/orphan_finder.h"
#include "agent/tools/audit/holders.h"

namespace bindd::cli {
namespace {

// Counting looks, not CPU time, also finds threads that starve one another.
constexpr size_t kLooks = 6;
constexpr size_t kLooksToBeBusy = 5;

using Owners = std::map<pid_t, const Holder*>;

void look_at(pid_t pid, Thread& thread) {
  const Result<std::string> text =
      read_file(proc_path(pid, fmt::format("task/{}/stat", thread.id)));
  const std::optional<ProcessStat> stat = text ? parse_process_stat(*text) : std::nullopt;
  if (stat && stat->state == 'R') thread.ran_on.push_back(stat->last_cpu);
  thread.is_busy = thread.ran_on.size() >= kLooksToBeBusy;
}

void find_busy_threads(std::vector<Process>& processes, Milliseconds interval) {
  for (size_t look = 0; look < kLooks; ++look) {
    bool any_may_be_busy = false;
    for (Process& process : processes) {
      for (Thread& thread : process.threads) {
        if (look - thread.ran_on.size() > kLooks - kLooksToBeBusy) continue;
        look_at(process.stat.id.pid, thread);
        any_may_be_busy = true;
      }
    }
    if (!any_may_be_busy || look + 1 == kLooks) return;
    poll(nullptr, 0, static_cast<int>(interval / (kLooks - 1)));
  }
}

Owners owners_by_cgroup(const std::vector<Holder>& holders) {
  Owners owners;
  for (const Holder& holder : holders) {
    if (holder.cgroup.empty()) continue;
    for (const pid_t pid : processes_below(holder.cgroup)) {
      const Holder*& owner = owners[pid];
      if (owner == nullptr || is_within(holder.cgroup, owner->cgroup)) owner = &holder;
    }
  }
  return owners;
}

// Whether an orphan has the variables that the holder gave its processes.
bool started_in(const ProcessStat& orphan, const std::string& job, const Holder& holder) {
  if (job != holder.job || !holder.creator || (holder.pids.empty() && holder.cgroup.empty()))
    return false;
  const Result<CpuSet> cpus = CpuSet::parse(variable_of(orphan.id.pid, "BINDD_CPUS").value_or(""));
  return cpus && cpus->intersects(holder.cpus) && orphan.id.start_time >= holder.start_time &&
         (holder.owner == 0 || effective_uid_of(orphan.id.pid) == holder.owner);
}

// The heads that the agent watches, and the orphans outside any job's cgroup that it has not had to
// look for yet. An orphan's parent is init, or a user's own systemd.
Owners heads_of(const std::vector<Holder>& holders, const std::vector<Process>& processes,
                const Owners& by_cgroup) {
  Owners heads;
  for (const Holder& holder : holders) {
    for (const pid_t pid : holder.pids) heads[pid] = &holder;
  }
  std::set<pid_t> reapers{1};
  for (const Process& process : processes) {
    if (process.stat.name == "systemd") reapers.insert(process.stat.id.pid);
  }
  for (const Process& process : processes) {
    const pid_t pid = process.stat.id.pid;
    if (!reapers.contains(process.stat.parent) || is_podmans_pause(process.stat)) continue;
    const std::optional<std::string> job = variable_of(pid, "BINDD_JOB");
    for (const Holder& holder : holders) {
      // In some job's cgroup, only an orphan of a job without a cgroup can be another job's.
      if (by_cgroup.contains(pid) && !holder.cgroup.empty()) continue;
      if (job && started_in(process.stat, *job, holder)) heads.emplace(pid, &holder);
    }
  }
  return heads;
}

void assign_holders(std::vector<Process>& processes, const std::vector<Holder>& holders) {
  const Owners by_cgroup = owners_by_cgroup(holders);
  const Owners heads = heads_of(holders, processes, by_cgroup);
  std::map<pid_t, pid_t> parents;
  for (const Process& process : processes) parents[process.stat.id.pid] = process.stat.parent;

  for (Process& process : processes) {
    pid_t head = process.stat.id.pid;
    if (const auto owner = by_cgroup.find(head); owner != by_cgroup.end()) {
      process.holder = owner->second;
      process.is_in_cgroup = true;
    }
    // The count ends a loop of parents, which reused pids can feign.
    for (size_t steps = parents.size(); steps > 0 && head > 0 && !heads.contains(head); --steps) {
      head = parents[head];
      // A process that is in no job's cgroup has left the cgroup of its nearest ancestor in one.
      const auto left = by_cgroup.find(head);
      if (process.holder == nullptr && left != by_cgroup.end() && left->second->creator)
        process.holder = left->second;
    }
    const auto by_descent = heads.find(head);
    if (by_descent == heads.end() || by_descent->second == process.holder) continue;
    const Holder& holder = *by_descent->second;
    if (process.holder == nullptr ||
        (!holder.has_cpuset && process.holder->cpus.contains(holder.cpus))) {
      process.holder = &holder;
      process.is_in_cgroup = false;
    }
  }
}

// A step's daemon, or what keeps a job's extern step alive.
bool is_slurms_own(const ProcessStat& process) {
  if (process.name == "slurmstepd") return true;
  const Result<std::string> cgroups = read_file(proc_path(process.id.pid, "cgroup"));
  return cgroups && cgroups->find("/step_extern") != std::string::npos;
}

// By a signal, or in a frozen cgroup, where its state reads as asleep.
bool is_stopped(const ProcessStat& process, const Hierarchy* hierarchy) {
  if (process.state == 'T') return true;
  const Result<std::string> cgroups = read_file(proc_path(process.id.pid, "cgroup"));
  if (hierarchy == nullptr || !cgroups) return false;
  const auto says = [](const std::string& path, std::string_view words) {
    const Result<std::string> text = read_file(path);
    return text && text->find(words) != std::string::npos;
  };
  if (hierarchy->unified) {
    return says(hierarchy->directory_of(process.id.pid).value_or("") + "/cgroup.events",
                "frozen 1");
  }
  return std::ranges::any_of(split(*cgroups, '\n'), [&](std::string_view line) {
    const std::vector<std::string_view> fields = split(line, ':');
    return fields.size() == 3 && fields[1] == "freezer" &&
           says(fmt::format("{}/freezer{}/freezer.state", parent_of(hierarchy->mount), fields[2]),
                "FROZEN");
  });
}

}  // namespace

std::vector<Process> sample_processes(const std::vector<Holder>& holders, Milliseconds interval) {
  std::vector<Process> processes;
  if (holders.empty()) return processes;
  for (const pid_t pid : all_pids()) {
    std::optional<ProcessStat> stat = find_process(pid);
    if (!stat || stat->is_kernel_thread || pid == getpid()) continue;
    Process& process = processes.emplace_back(Process{.stat = *std::move(stat)});
    for (ThreadMask& mask : masks_of(pid)) {
      process.threads.push_back({.id = mask.thread, .mask = std::move(mask.cpus)});
    }
  }
  assign_holders(processes, holders);
  find_busy_threads(processes, interval);
  // One that has ended since may have been caught halfway out of its cgroup.
  std::erase_if(processes, [](const Process& process) { return !find_process(process.stat.id); });
  return processes;
}

void correct_suspensions(std::vector<Holder>& holders, const Hierarchy* hierarchy) {
  std::set<const Holder*> stopped, running, busy;
  for (const Process& process : sample_processes(holders, 0)) {
    const Holder* holder = process.holder;
    if (holder == nullptr || is_slurms_own(process.stat)) continue;
    auto& group = is_stopped(process.stat, hierarchy) ? stopped : running;
    const bool is_busy = std::ranges::any_of(process.threads, &Thread::is_busy);
    while (holder != nullptr) {
      group.insert(holder);
      if (is_busy) busy.insert(holder);
      const auto parent = std::ranges::find(holders, holder->parent, &Holder::grant);
      holder = holder->parent == 0 || parent == holders.end() ? nullptr : &*parent;
    }
  }
  for (Holder& holder : holders) {
    if (stopped.contains(&holder) && !running.contains(&holder)) holder.is_scheduled = false;
    if (busy.contains(&holder)) holder.is_scheduled = true;
  }
}

}  // namespace bindd::cli
