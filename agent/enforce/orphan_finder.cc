#include "agent/enforce/orphan_finder.h"

#include <algorithm>

#include "agent/enforce/affinity.h"

namespace bindd {
namespace {

constexpr pid_t kInit = 1;
// A daemon may fork and exit again while we look.
constexpr int kMostLooks = 4;

bool runs_within(pid_t pid, const CpuSet& cpus) {
  const Result<CpuSet> mask = affinity_of(pid);
  return mask && cpus.contains(*mask);
}

}  // namespace

bool is_podmans_pause(const ProcessStat& process) {
  return process.name == "catatonit" || process.name == "podman pause";
}

void OrphanFinder::add(const ProcessStat& process) {
  add_ended(process.id);
  if (!pids_.contains(process.parent)) parents_.insert(process.parent);
  if (const std::optional<uid_t> user = effective_uid_of(process.id.pid)) users_.insert(*user);
}

void OrphanFinder::add_ended(const ProcessId& process) {
  start_time_ = std::min(start_time_, process.start_time);
  pids_.insert(process.pid);
}

std::vector<ProcessStat> OrphanFinder::find(const CpuSet& cpus, ProcessTree& tree,
                                            const std::function<bool(pid_t)>& known) const {
  std::vector<ProcessStat> orphans;
  if (pids_.empty()) return orphans;
  std::vector<pid_t> found_reapers;
  const auto reapers = [&]() -> const std::vector<pid_t>& {
    if (found_reapers.empty()) found_reapers = possible_reapers();
    return found_reapers;
  };
  // After a short command, the few pids since its own are far quicker to try than every child.
  const auto candidates = [&] {
    auto recent = pids_.size() == 1 ? pids_since({*pids_.begin(), start_time_}) : std::nullopt;
    return recent ? *std::move(recent) : tree.possible_children(reapers(), start_time_);
  };
  std::set<pid_t> seen{getpid()};
  bool one_vanished = true;
  for (int look = 0; one_vanished && look < kMostLooks; ++look) {
    one_vanished = false;
    for (const pid_t pid : candidates()) {
      if (known(pid) || !seen.insert(pid).second) continue;
      std::optional<ProcessStat> process = find_process(pid);
      if (!process) {
        one_vanished = true;
      } else if (process->id.start_time >= start_time_ &&
                 std::binary_search(reapers().begin(), reapers().end(), process->parent)) {
        if (is_ours(*process, cpus)) {
          orphans.push_back(*std::move(process));
        } else if (!find_process(pid)) {
          one_vanished = true;
        }
      }
    }
  }
  return orphans;
}

std::vector<ProcessStat> OrphanFinder::find_escapees(ProcessTree& tree) const {
  std::vector<ProcessStat> orphans = find({}, tree, [&](pid_t pid) { return pids_.contains(pid); });
  std::erase_if(orphans, [&](const ProcessStat& orphan) {
    return is_sibling(orphan) || is_podmans_pause(orphan) ||
           variable_of(orphan.id.pid, "BINDD_JOB") != job_;
  });
  return orphans;
}

bool OrphanFinder::is_sibling(const ProcessStat& orphan) const {
  return orphan.parent != kInit && parents_.contains(orphan.parent);
}

std::vector<pid_t> OrphanFinder::possible_reapers() const {
  std::set<pid_t> reapers{kInit};
  for (pid_t pid : parents_) {
    while (pid > 0 && reapers.insert(pid).second) {
      const std::optional<ProcessStat> ancestor = find_process(pid);
      pid = ancestor ? ancestor->parent : 0;
    }
  }
  return {reapers.begin(), reapers.end()};
}

bool OrphanFinder::is_ours(const ProcessStat& orphan, const CpuSet& cpus) const {
  const pid_t pid = orphan.id.pid;
  const auto was_led_by_us = [&](pid_t leader) {
    return leader != pid && pids_.contains(leader) && !find_process(leader);
  };
  if (was_led_by_us(orphan.session) || was_led_by_us(orphan.group)) return true;

  // The other signs can be put on, so a stranger's do not hold a job's CPUs.
  const std::optional<uid_t> user = effective_uid_of(pid);
  if (!user || (!users_.empty() && !users_.contains(*user))) return false;
  if (const std::optional<std::string> id = variable_of(pid, "BINDD_JOB")) {
    return *id == job_ && variable_of(orphan.parent, "BINDD_JOB") != id;
  }
  return is_bound_ && !is_sibling(orphan) && runs_within(pid, cpus) &&
         !runs_within(orphan.parent, cpus);
}

}  // namespace bindd
