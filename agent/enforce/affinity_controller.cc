#include "agent/enforce/affinity_controller.h"

#include "agent/base/text.h"
#include "agent/enforce/affinity.h"
#include "agent/enforce/host_cpus.h"

namespace bindd {

std::optional<CpuSet> AffinityController::limit_of(pid_t pid) const {
  // The CPUs of a host that is only described are not the kernel's.
  if (!options_.cpusets || !options_.binds) return std::nullopt;
  return options_.cpusets->limit_of(pid);
}

Result<> AffinityController::check_no_gain(pid_t pid, const CpuSet& cpus,
                                           const AttachOptions& options) const {
  if (!options.on_behalf_of) return Done{};
  const std::optional<CpuSet> limit = limit_of(pid);
  if (!limit || limit->contains(cpus & online_cpus())) return Done{};
  return Error{ErrorKind::kDenied, fmt::format("{} the cpuset ({}) that process {} is confined to",
                                               cpus_are(cpus - *limit, "outside"), *limit, pid)};
}

Result<Attached> AffinityController::attach(const Confinement& confinement,
                                            const ProcessId& process,
                                            const AttachOptions& options) {
  BINDD_ASSIGN(Attachment attachment, Attachment::begin(tracker_, confinement, process, options));
  return attach(attachment);
}

Result<Attached> AffinityController::attach(Attachment& attachment) {
  using Method = AttachOptions::Method;
  const Confinement& confinement = attachment.confinement();
  const AttachOptions& options = attachment.options();
  if (!options_.binds || options.method == Method::kWatchOnly) {
    if (tracker_.loose_watches(confinement.grant) == nullptr) remove(confinement.grant);
    tracker_.add_loose(confinement, attachment.commit(), /*is_bound=*/false);
    return Attached{};
  }
  BINDD_TRY(check_no_gain(attachment.pid(), attachment.mask(), options));
  BINDD_TRY(attachment.announce_entry({}));
  BINDD_TRY(attachment.bind());
  tracker_.add_loose(confinement, attachment.commit(), /*is_bound=*/true);
  const Result<CpuSet> mask = affinity_of(attachment.pid());
  usable_[confinement.grant] = mask && !options.slot ? *mask : confinement.cpus;
  return Attached{Enforcement::kAffinity,
                  options.method == Method::kMaskOnly ? "" : options_.warning};
}

Result<> AffinityController::apply(const Confinement& confinement) {
  WatchList* const watches = tracker_.loose_watches(confinement.grant);
  if (watches == nullptr) return Done{};
  const auto processes = [&] { return tracker_.find_loose(confinement.grant); };
  CpuChange change{watches->cpus(), {}, confinement.cpus, {}, confinement.moves};
  std::vector<ThreadMask> plan;
  if (const auto usable = usable_.find(confinement.grant); usable != usable_.end()) {
    BINDD_TRY(check_descriptors());
    change.usable_now = confinement.cpus & online_cpus();
    change.usable_before = std::exchange(usable->second, change.usable_now);
    // With all of its CPUs offline the kernel runs the job elsewhere, until one returns.
    if (!change.usable_now.empty()) plan = plan_masks(processes(), change, *watches);
  }
  watches->move_to(confinement.cpus, confinement.moves);
  return apply_masks(std::move(plan), change, processes);
}

Origin AffinityController::origin_of(const ProcessId& process) {
  const Result<CpuSet> mask = affinity_of(process.pid);
  return mask ? Origin{process, *mask} : Origin{};
}

Result<> AffinityController::detach(GrantNumber grant, const Origin& origin) {
  BINDD_TRY(check_descriptors());
  const pid_t pid = origin.process->pid;
  const CpuSet limit = limit_of(pid).value_or(origin.mask);
  if (options_.binds)
    BINDD_TRY(bind_process(pid, limit.intersects(origin.mask) ? limit & origin.mask : limit));
  tracker_.remove_loose(grant, pid);
  return Done{};
}

Result<> AffinityController::evict(GrantNumber grant, const Eviction& eviction) {
  BINDD_TRY(check_descriptors());
  const bool binds = options_.binds && !eviction.cpus.empty();
  std::vector<ProcessId> evicted;
  for (const pid_t pid : tracker_.find_loose(grant)) {
    if (const Result<ProcessId> process = tracker_.identify(pid)) evicted.push_back(*process);
    if (!binds) continue;
    const CpuSet limit = limit_of(pid).value_or(eviction.cpus);
    BINDD_TRY(
        bind_process(pid, limit.intersects(eviction.cpus) ? eviction.cpus & limit : eviction.cpus));
  }
  tracker_.forget_loose(grant);
  remove(grant);
  if (!eviction.heir || evicted.empty()) return Done{};
  tracker_.adopt_loose(*eviction.heir, evicted, binds);
  if (binds) usable_.try_emplace(eviction.heir->grant, eviction.heir->cpus);
  return Done{};
}

void AffinityController::recover(const Confinement& confinement,
                                 std::span<const ProcessId> processes) {
  if (processes.empty()) return;
  tracker_.adopt_loose(confinement, processes, options_.binds);
  if (options_.binds) usable_[confinement.grant] = confinement.cpus & online_cpus();
}

}  // namespace bindd
