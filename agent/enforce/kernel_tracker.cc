#include "agent/enforce/kernel_tracker.h"

#include <set>

#include "agent/enforce/pause.h"
#include "agent/enforce/usage.h"

namespace bindd {

Result<ProcessId> KernelTracker::identify(pid_t pid) {
  const std::optional<ProcessStat> process = find_process(pid);
  if (!process) return no_such_process(pid);
  return process->id;
}

std::optional<GrantNumber> KernelTracker::grant_of(const ProcessId& process) {
  const std::optional<GrantNumber> by_descent = loose_grant_of(process);
  if (cgroups_.empty()) return by_descent;
  const auto by_cgroup = grant_around(cpusets_->directory_of(process.pid).value_or(""));
  if (!by_descent || !by_cgroup) return by_descent ? by_descent : by_cgroup;
  const CpuSet& cpuset = cgroups_.at(*by_cgroup).members().cpus();
  return cpuset.contains(loose_.at(*by_descent).watches.cpus()) ? by_descent : by_cgroup;
}

std::optional<GrantNumber> KernelTracker::loose_grant_of(const ProcessId& process) const {
  // Root waits during the climb, and a user can make a chain of any length.
  constexpr int kMostGenerations = 256;
  if (grants_by_pid_.empty()) return std::nullopt;
  int generations = 0;
  for (auto stat = find_process(process); stat && generations++ <= kMostGenerations;
       stat = find_process(stat->parent)) {
    const auto owner = grants_by_pid_.find(stat->id.pid);
    if (owner != grants_by_pid_.end() && loose_.at(owner->second).watches.contains(stat->id)) {
      return owner->second;
    }
  }
  return std::nullopt;
}

std::optional<GrantNumber> KernelTracker::grant_around(std::string directory) const {
  for (; !directory.empty(); directory = parent_of(directory)) {
    const auto owner = grants_by_directory_.find(directory);
    if (owner != grants_by_directory_.end()) return owner->second;
  }
  return std::nullopt;
}

std::vector<ProcessId> KernelTracker::watched(GrantNumber grant) const {
  std::vector<ProcessId> processes;
  if (const auto cgroup = cgroups_.find(grant); cgroup != cgroups_.end()) {
    processes = cgroup->second.members().processes();
  }
  if (const auto loose = loose_.find(grant); loose != loose_.end()) {
    const std::vector<ProcessId> more = loose->second.watches.processes();
    processes.insert(processes.end(), more.begin(), more.end());
  }
  return processes;
}

Result<std::vector<ProcessStat>> KernelTracker::processes_of(GrantNumber grant) {
  BINDD_TRY(check_descriptors());
  std::vector<pid_t> pids = find_loose(grant);
  if (const auto cgroup = cgroups_.find(grant); cgroup != cgroups_.end()) {
    const std::vector<pid_t> inside = processes_below(cgroup->second.directory());
    std::set<pid_t> members(inside.begin(), inside.end());
    for (const ProcessId& id : cgroup->second.members().processes()) {
      if (!members.contains(id.pid) && find_process(id)) members.insert(id.pid);
    }
    pids.insert(pids.end(), members.begin(), members.end());
  }
  std::vector<ProcessStat> processes;
  for (const pid_t pid : pids) {
    if (std::optional<ProcessStat> stat = find_process(pid)) processes.push_back(*std::move(stat));
  }
  return processes;
}

void KernelTracker::adopt_anchor(GrantNumber grant, const Anchor& anchor) {
  unwatched_anchors_[grant] = anchor;
  events_.announce(grant);
}

bool KernelTracker::anchor_gone(GrantNumber grant) {
  if (const auto unwatched = unwatched_anchors_.find(grant);
      unwatched != unwatched_anchors_.end()) {
    const Result<> watched = watch_anchor(grant, unwatched->second);
    if (!watched && watched.error().kind == ErrorKind::kNotFound) return true;
    if (watched) {
      unwatched_anchors_.erase(unwatched);
    } else {
      events_.announce_later(grant);
    }
  }
  return anchors_.gone(grant);
}

bool KernelTracker::has_processes(GrantNumber grant) {
  if (is_paused_on(grant)) return loose_.contains(grant) || cgroups_.contains(grant);
  const auto cgroup = cgroups_.find(grant);
  if (cgroup != cgroups_.end()) {
    remember_members(grant);
    if (cgroup->second.has_processes() || watch_escapees(grant)) return true;
  }
  // Ended processes stay in the list until take_events() has reported them.
  const auto loose = loose_.find(grant);
  return loose != loose_.end() &&
         (loose->second.watches.any_alive() || watch_orphans(grant, loose->second));
}

void KernelTracker::forget(GrantNumber grant) {
  anchors_.forget(grant);
  unwatched_anchors_.erase(grant);
  forget_loose(grant);
  forget_cgroup(grant);
}

// Whether so many processes are watched that a look at all of them, whenever one ends, would make
// the end of a large launch quadratic. At least one of them is then alive.
bool KernelTracker::has_a_crowd(GrantNumber grant) {
  constexpr size_t kCrowd = 32;
  const auto cgroup = cgroups_.find(grant);
  WatchList* watches = cgroup != cgroups_.end() ? &cgroup->second.members() : loose_watches(grant);
  if (watches == nullptr || watches->size() <= kCrowd) return false;
  for (const pid_t pid : watches->remove_first_ended()) {
    if (cgroup == cgroups_.end()) grants_by_pid_.erase(pid);
  }
  return watches->size() > kCrowd;
}

std::vector<GrantNumber> KernelTracker::take_events() {
  const std::set<GrantNumber> postponed = events_.postponed();
  std::set<GrantNumber> grants = events_.take();
  std::erase_if(grants, [&](GrantNumber grant) {
    const bool is_due = postponed.contains(grant) && !events_.postponed().contains(grant);
    if (is_due || is_paused_on(grant) || !has_a_crowd(grant)) return false;
    events_.announce_later(grant);
    return true;
  });
  if (grants.erase(Anchors::kRemovalTag) > 0) grants.merge(anchors_.take_removed());
  std::erase_if(grants, [&](GrantNumber grant) {
    if (is_paused_on(grant)) events_.announce_later(grant);
    return is_paused_on(grant);
  });
  for (const GrantNumber grant : grants) {
    if (const auto found = loose_.find(grant); found != loose_.end()) {
      Loose& loose = found->second;
      for (const pid_t pid : loose.watches.remove_ended()) grants_by_pid_.erase(pid);
      if (loose.watches.empty() && std::exchange(loose.others_follow, false)) {
        // A search for orphans would read up on every rank that is still starting, after each.
        events_.announce_later(grant);
      } else if (loose.watches.empty() && !watch_orphans(grant, loose)) {
        loose_.erase(found);
      }
    }
    if (const auto cgroup = cgroups_.find(grant); cgroup != cgroups_.end()) {
      remember_members(grant);
      cgroup->second.members().remove_ended();
      // Both calls watch the processes that are left.
      if (!cgroup->second.has_processes()) watch_escapees(grant);
    }
  }
  return {grants.begin(), grants.end()};
}

// A pidfd fires before anyone can see its process gone, but cgroup.events fires some time later.
std::vector<GrantNumber> KernelTracker::unsure() const {
  std::vector<GrantNumber> grants(events_.postponed().begin(), events_.postponed().end());
  for (const auto& [grant, cgroup] : cgroups_) {
    if (cgroup.members().empty()) grants.push_back(grant);
  }
  return grants;
}

KernelTracker::Loose& KernelTracker::loose_of(const Confinement& confinement, bool is_bound) {
  const GrantNumber grant = confinement.grant;
  Loose fresh{WatchList(events_, grant, confinement.cpus), OrphanFinder(confinement.job),
              confinement.since};
  Loose& loose = loose_.try_emplace(grant, std::move(fresh)).first->second;
  if (is_bound) loose.orphans.trust_masks();
  return loose;
}

void KernelTracker::add_loose(const Confinement& confinement, Arrival arrival, bool is_bound) {
  const GrantNumber grant = confinement.grant;
  const pid_t head = arrival.watch.id.pid;
  const std::optional<CpuSet> slot = arrival.watch.slot;
  Loose& loose = loose_of(confinement, is_bound);
  loose.watches.move_to(confinement.cpus);
  loose.watches.add(std::move(arrival.watch));
  loose.others_follow = arrival.others_follow;
  for (const ProcessStat& process : arrival.family) {
    const pid_t pid = process.id.pid;
    loose.orphans.add(process);
    if (pid != head && !loose.watches.watch(process.id, slot)) continue;
    const auto owner = grants_by_pid_.find(pid);
    if (owner != grants_by_pid_.end() && owner->second != grant) disown(pid);
    grants_by_pid_[pid] = grant;
  }
}

void KernelTracker::add_to_cgroup(GrantNumber grant, Arrival arrival) {
  cgroups_.at(grant).members().add(std::move(arrival.watch));
  for (const ProcessStat& process : arrival.family) disown(process.id.pid);
  if (const auto finder = escapees_.find(grant); finder != escapees_.end())
    finder->second.add(arrival.family.front());
}

void KernelTracker::disown(pid_t pid) {
  if (const auto owner = grants_by_pid_.extract(pid)) loose_.at(owner.mapped()).watches.remove(pid);
}

void KernelTracker::adopt_loose(const Confinement& confinement,
                                std::span<const ProcessId> processes, bool is_bound) {
  if (processes.empty()) return;
  const GrantNumber grant = confinement.grant;
  Loose& loose = loose_of(confinement, is_bound);
  for (const ProcessId& id : processes) {
    if (const std::optional<ProcessStat> process = find_process(id)) {
      loose.orphans.add(*process);
    } else {
      loose.orphans.add_ended(id);
    }
    if (loose.watches.watch(id)) grants_by_pid_[id.pid] = grant;
  }
  if (loose.watches.empty() && !watch_orphans(grant, loose)) loose_.erase(grant);
}

// False only if there is known to be none.
bool KernelTracker::watch_orphans(GrantNumber grant, Loose& loose) {
  if (!check_descriptors()) {
    events_.announce_later(grant);
    return true;
  }
  const std::vector<ProcessStat> orphans = loose.orphans.find(
      loose.watches.cpus(), tree_, [this](pid_t pid) { return grants_by_pid_.contains(pid); });
  for (const ProcessStat& orphan : orphans) {
    loose.orphans.add(orphan);
    if (loose.watches.watch(orphan.id)) {
      grants_by_pid_[orphan.id.pid] = grant;
    } else {
      // It may have left orphans of its own: look again at the next turn of the event loop.
      events_.announce(grant);
    }
  }
  return !orphans.empty();
}

// Members that were taken over from an earlier agent did not arrive through add_to_cgroup().
void KernelTracker::remember_members(GrantNumber grant) {
  const auto finder = escapees_.find(grant);
  if (finder == escapees_.end() || !finder->second.knows_none()) return;
  for (const ProcessId& id : cgroups_.at(grant).members().processes()) finder->second.add_ended(id);
}

// Looks once, when the grant's cgroup has become empty, for processes that left the cgroup. They
// become members, so that the grant lasts as long as they do. False only if none was found.
bool KernelTracker::watch_escapees(GrantNumber grant) {
  const auto found = escapees_.find(grant);
  if (found == escapees_.end() || found->second.knows_none()) return false;
  if (!check_descriptors()) {
    events_.announce_later(grant);
    return true;
  }
  OrphanFinder& finder = found->second;
  std::vector<ProcessStat> escapees = finder.find_escapees(tree_);
  std::erase_if(escapees, [&](const ProcessStat& each) { return grant_of(each.id).has_value(); });
  for (const ProcessStat& escapee : escapees) {
    finder.add(escapee);
    if (!cgroups_.at(grant).members().watch(escapee.id)) events_.announce(grant);
  }
  if (escapees.empty()) finder.forget_all();
  return !escapees.empty();
}

WatchList* KernelTracker::loose_watches(GrantNumber grant) {
  const auto loose = loose_.find(grant);
  return loose == loose_.end() ? nullptr : &loose->second.watches;
}

// The watched, their orphans and all descendants, but not those that are in another grant now.
std::vector<pid_t> KernelTracker::find_loose(GrantNumber grant) {
  constexpr Milliseconds kTick = 10;  // the kernel rounds a process's start down to this
  const auto loose = loose_.find(grant);
  if (loose == loose_.end()) return {};
  watch_orphans(grant, loose->second);
  std::set<pid_t> pids;
  for (const ProcessId& ancestor : loose->second.watches.processes()) {
    if (!find_process(ancestor) || !pids.insert(ancestor.pid).second) continue;
    for (const ProcessStat& process : tree_.descendants_of(ancestor)) {
      const auto owner = grants_by_pid_.find(process.id.pid);
      // A process that binds itself leaves the children that it had before unbound.
      const bool is_outside = owner != grants_by_pid_.end()
                                  ? owner->second != grant
                                  : start_of(process.id) + kTick <= loose->second.since;
      if (!is_outside && process.id.pid != getpid() && pids.contains(process.parent)) {
        pids.insert(process.id.pid);
      }
    }
  }
  return {pids.begin(), pids.end()};
}

void KernelTracker::remove_loose(GrantNumber grant, pid_t pid) {
  for (const pid_t member : find_loose(grant)) {
    const std::optional<ProcessStat> child = find_process(member);
    if (child && child->parent == pid && !grants_by_pid_.contains(member) &&
        loose_.at(grant).watches.watch(child->id)) {
      grants_by_pid_[member] = grant;
    }
  }
  disown(pid);
  // With none left there is no orphan to look for, and the process must not be taken for one.
  if (const WatchList* rest = loose_watches(grant); rest && rest->empty()) forget_loose(grant);
}

void KernelTracker::forget_loose(GrantNumber grant) {
  const auto loose = loose_.extract(grant);
  if (!loose) return;
  for (const ProcessId& id : loose.mapped().watches.processes()) grants_by_pid_.erase(id.pid);
}

Result<> KernelTracker::watch_cgroup(const Confinement& confinement, const std::string& directory,
                                     bool in_place) {
  const GrantNumber grant = confinement.grant;
  forget_cgroup(grant);
  if (!in_place) escapees_.emplace(grant, OrphanFinder(confinement.job));
  grants_by_directory_[directory] = grant;
  CgroupWatch& watch =
      cgroups_.try_emplace(grant, events_, grant, confinement.cpus, directory).first->second;
  return cpusets_->unified ? watch.open_events() : Done{};
}

void KernelTracker::forget_cgroup(GrantNumber grant) {
  escapees_.erase(grant);
  if (const auto cgroup = cgroups_.extract(grant)) {
    grants_by_directory_.erase(cgroup.mapped().directory());
  }
}

}  // namespace bindd
