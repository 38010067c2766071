#include "agent/enforce/affinity_enforcer.h"

#include <algorithm>

#include "agent/base/text.h"
#include "agent/enforce/affinity.h"
#include "agent/enforce/host_cpus.h"

namespace bindd {

using Method = AttachOptions::Method;

Enforcement AffinityEnforcer::strongest() const {
  return options_.binds ? Enforcement::kAffinity : Enforcement::kNone;
}

Result<ProcessId> AffinityEnforcer::identify(pid_t pid) {
  const std::optional<ProcessStat> process = find_process(pid);
  if (!process) return no_such_process(pid);
  return process->id;
}

std::optional<CpuSet> AffinityEnforcer::cpuset_of(const ProcessId& process) {
  // The CPUs of a host that is only described are not the kernel's.
  if (!options_.cpusets || !options_.binds) return std::nullopt;
  return options_.cpusets->limit_of(process.pid);
}

std::optional<GrantNumber> AffinityEnforcer::grant_of(const ProcessId& process) {
  if (watchers_.empty()) return std::nullopt;
  for (auto stat = find_process(process); stat; stat = find_process(stat->parent)) {
    const auto watcher = watchers_.find(stat->id.pid);
    if (watcher != watchers_.end() && jobs_.at(watcher->second).watched.contains(stat->id)) {
      return watcher->second;
    }
  }
  return std::nullopt;
}

const CpuSet* AffinityEnforcer::cpus_of(GrantNumber grant) const {
  const auto job = jobs_.find(grant);
  return job == jobs_.end() ? nullptr : &job->second.confinement.cpus;
}

Result<> AffinityEnforcer::check_no_gain(pid_t pid, const CpuSet& cpus,
                                         const AttachOptions& options) const {
  if (!options.on_behalf_of || !options_.cpusets) return Done{};
  const std::optional<CpuSet> limit = options_.cpusets->limit_of(pid);
  if (!limit || limit->contains(cpus & online_cpus())) return Done{};
  return Error{ErrorKind::kDenied,
               fmt::format("CPUs {} are outside the cpuset ({}) that process {} is confined to",
                           cpus - *limit, *limit, pid)};
}

Result<Attached> AffinityEnforcer::attach(const Confinement& confinement, const ProcessId& process,
                                          const AttachOptions& options) {
  // The head's pidfd comes first, so that its pid is known not to have changed hands meanwhile.
  std::vector<WatchList::Entry> entries(1);
  BINDD_ASSIGN(entries[0], WatchList::open(process, events_, confinement.grant));
  BINDD_ASSIGN(Family family, Family::gather(process, options, tree_));
  const bool binds = options_.binds && options.method != Method::kWatchOnly;
  if (binds) {
    const CpuSet& cpus = options.slot ? *options.slot : confinement.cpus;
    BINDD_TRY(check_no_gain(process.pid, cpus, options));
    BINDD_TRY(family.bind(cpus));
  }
  for (const ProcessStat& member : std::span(family.members()).subspan(1)) {
    Result<WatchList::Entry> entry = WatchList::open(member.id, events_, confinement.grant);
    if (!entry && entry.error().kind != ErrorKind::kNotFound) return entry.error();
    if (entry) entries.push_back(*std::move(entry));
  }
  family.keep();

  Job& job = jobs_[confinement.grant];
  job.confinement = confinement;
  job.is_bound |= binds;
  job.usable = confinement.cpus;
  if (binds && !options.slot) {
    if (Result<CpuSet> mask = affinity_of(process.pid)) job.usable = *std::move(mask);
  }
  for (const ProcessStat& member : family.members()) job.lineage.add(member);
  for (WatchList::Entry& entry : entries) {
    const auto watcher = watchers_.find(entry.id.pid);
    if (watcher != watchers_.end() && watcher->second != confinement.grant) disown(entry.id.pid);
    watchers_[entry.id.pid] = confinement.grant;
    entry.slot = options.slot;
    job.watched.add(std::move(entry));
  }
  if (!binds) return Attached{};
  return Attached{Enforcement::kAffinity,
                  options.method == Method::kMaskOnly ? "" : options_.warning};
}

void AffinityEnforcer::disown(pid_t pid) {
  const auto watcher = watchers_.find(pid);
  if (watcher == watchers_.end()) return;
  jobs_.at(watcher->second).watched.remove(pid);
  events_.announce(watcher->second);
  watchers_.erase(watcher);
}

Result<> AffinityEnforcer::update(const Confinement& confinement) {
  const auto found = jobs_.find(confinement.grant);
  if (found == jobs_.end()) return Done{};
  Job& job = found->second;
  const CpuChange change{job.confinement.cpus, job.usable, confinement.cpus,
                         confinement.cpus & online_cpus()};
  // With all of its CPUs offline the kernel runs the job elsewhere, until one returns.
  std::vector<ThreadMask> plan;
  if (job.is_bound && !change.usable_now.empty()) {
    for (const pid_t pid : processes_of(job)) {
      const std::vector<ThreadMask> masks = plan_masks(pid, change, job.watched.slot_of(pid));
      plan.insert(plan.end(), masks.begin(), masks.end());
    }
  }
  job.watched.move_slots(change.from, change.to);
  job.confinement = confinement;
  job.usable = change.usable_now;
  return apply_masks(plan);
}

Result<> AffinityEnforcer::evict(GrantNumber grant, const Refuge& refuge) {
  const auto job = jobs_.find(grant);
  if (job == jobs_.end()) return Done{};
  const std::vector<pid_t> pids = processes_of(job->second);
  const bool binds = options_.binds && !refuge.cpus.empty();
  for (const pid_t pid : binds ? pids : std::vector<pid_t>()) {
    const std::optional<CpuSet> limit =
        options_.cpusets ? options_.cpusets->limit_of(pid) : std::nullopt;
    const bool narrows = limit && limit->intersects(refuge.cpus);
    BINDD_TRY(bind_process(pid, narrows ? refuge.cpus & *limit : refuge.cpus));
  }
  drop(grant);
  if (!refuge.heir || pids.empty()) return Done{};

  Job& heir = jobs_.try_emplace(refuge.heir->grant, Job{*refuge.heir, false, refuge.heir->cpus})
                  .first->second;
  heir.is_bound |= binds;
  for (const pid_t pid : pids) {
    if (const std::optional<ProcessStat> process = find_process(pid)) remember(heir, *process);
  }
  return Done{};
}

void AffinityEnforcer::forget(GrantNumber grant) {
  anchors_.forget(grant);
  drop(grant);
}

void AffinityEnforcer::drop(GrantNumber grant) {
  const auto job = jobs_.find(grant);
  if (job == jobs_.end()) return;
  for (const ProcessId& process : job->second.watched.processes()) watchers_.erase(process.pid);
  jobs_.erase(job);
}

Result<> AffinityEnforcer::watch_anchor(GrantNumber grant, const Anchor& anchor) {
  return anchors_.watch(grant, anchor, options_.cpusets, events_);
}

bool AffinityEnforcer::has_processes(GrantNumber grant) {
  const auto found = jobs_.find(grant);
  if (found == jobs_.end()) return false;
  // Ended processes stay in the list until take_events() has reported them.
  Job& job = found->second;
  return job.watched.any_alive() || watch_orphans(job);
}

std::vector<GrantNumber> AffinityEnforcer::take_events() {
  std::vector<GrantNumber> grants = events_.take();
  if (std::erase(grants, Anchors::kRemovalTag) > 0) {
    for (const GrantNumber grant : anchors_.take_removed()) {
      if (std::find(grants.begin(), grants.end(), grant) == grants.end()) grants.push_back(grant);
    }
  }
  for (const GrantNumber grant : grants) {
    const auto found = jobs_.find(grant);
    if (found == jobs_.end()) continue;
    remove_ended(found->second);
    if (found->second.watched.empty() && !watch_orphans(found->second)) jobs_.erase(found);
  }
  return grants;
}

void AffinityEnforcer::remove_ended(Job& job) {
  const std::vector<ProcessId> before = job.watched.processes();
  job.watched.remove_ended();
  for (const ProcessId& process : before) {
    if (!job.watched.contains(process)) watchers_.erase(process.pid);
  }
}

bool AffinityEnforcer::watch_orphans(Job& job) {
  const auto is_watched = [this](pid_t pid) { return watchers_.contains(pid); };
  bool found = false;
  for (const ProcessStat& orphan :
       job.lineage.orphans(job.confinement, job.is_bound, tree_, is_watched)) {
    if (remember(job, orphan)) {
      found = true;
    } else if (!find_process(orphan.id)) {
      // It may have left orphans of its own: look again at the next turn of the event loop.
      events_.announce(job.confinement.grant);
      found = true;
    }
  }
  return found;
}

bool AffinityEnforcer::remember(Job& job, const ProcessStat& process) {
  job.lineage.add(process);
  if (!job.watched.watch(process.id, events_, job.confinement.grant)) return false;
  watchers_[process.id.pid] = job.confinement.grant;
  return true;
}

// The watched, their orphans and all descendants, but not those that are in another grant now.
std::vector<pid_t> AffinityEnforcer::processes_of(Job& job) {
  watch_orphans(job);
  std::set<pid_t> pids;
  for (const ProcessId& head : job.watched.processes()) {
    if (!find_process(head) || !pids.insert(head.pid).second) continue;
    for (const ProcessStat& process : tree_.descendants_of(head)) {
      const auto watcher = watchers_.find(process.id.pid);
      const bool has_left = watcher != watchers_.end() && watcher->second != job.confinement.grant;
      if (!has_left && process.id.pid != getpid() && pids.contains(process.parent)) {
        pids.insert(process.id.pid);
      }
    }
  }
  return {pids.begin(), pids.end()};
}

Foothold AffinityEnforcer::foothold(GrantNumber grant) const {
  const auto job = jobs_.find(grant);
  if (job == jobs_.end()) return {};
  return {.processes = job->second.watched.processes()};
}

void AffinityEnforcer::restore(const Confinement& confinement, const Foothold& foothold) {
  if (foothold.processes.empty()) return;
  Job& job = jobs_[confinement.grant];
  job.confinement = confinement;
  job.is_bound = options_.binds;
  job.usable = confinement.cpus & online_cpus();
  for (const ProcessId& id : foothold.processes) {
    if (const std::optional<ProcessStat> process = find_process(id)) {
      remember(job, *process);
    } else {
      job.lineage.add_ended(id);
    }
  }
  if (job.watched.empty() && !watch_orphans(job)) jobs_.erase(confinement.grant);
}

}  // namespace bindd
