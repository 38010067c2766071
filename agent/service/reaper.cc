#include "agent/service/reaper.h"

#include <algorithm>

#include "agent/service/admit/naming.h"

namespace bindd {

bool tree_has_processes(const Ledger& ledger, ProcessTracker& tracker, GrantNumber grant) {
  return tracker.has_processes(grant) ||
         std::ranges::any_of(ledger.children_of(grant), [&](GrantNumber child) {
           return tree_has_processes(ledger, tracker, child);
         });
}

Result<> check_tree_is_stopped(const Ledger& ledger, ProcessTracker& tracker, GrantNumber grant) {
  BINDD_ASSIGN(const std::vector<ProcessStat> processes, tracker.processes_of(grant));
  for (const ProcessStat& process : processes) {
    if (process.state == 'T') continue;
    return Error{ErrorKind::kBusy,
                 fmt::format("process {} of {} is not stopped, and only root may lend CPUs that "
                             "are in use; stop the job first, with kill -STOP",
                             process.id.pid, name_of(ledger, grant))};
  }
  for (const GrantNumber child : ledger.children_of(grant))
    BINDD_TRY(check_tree_is_stopped(ledger, tracker, child));
  return Done{};
}

Plan Reaper::plan_ending(Ending ending) const {
  std::vector<GrantNumber> tree = ledger_.descendants_of(ending.grant);
  tree.push_back(ending.grant);
  for (const GrantNumber member : tree) {
    if (backends_.tracker.has_processes(member)) ending.with_processes.insert(member);
  }
  return plan(ledger_, ending);
}

Result<> Reaper::end_on_request(Ending ending, std::optional<Receipt> receipt) {
  Plan planned = plan_ending(std::move(ending));
  if (receipt) planned.change.receipts.push_back(*receipt);
  return committer_.commit(std::move(planned));
}

void Reaper::end(GrantNumber grant, EndCause cause) {
  Plan planned = plan_ending({grant, cause});
  planned.urgency = Urgency::kFact;
  (void)committer_.commit(std::move(planned));
}

// A child's processes go back to its parent. For others it is the first there is of: the site's
// reserved CPUs, those that nobody holds, other jobs', and its own.
CpuSet Reaper::cpus_to_evict_to(const Binding& binding) const {
  if (const Binding* parent = ledger_.find(binding.parent)) return parent->cpus();
  CpuSet usable = site_.online() - site_.state().isolated;
  // This has the cpuset that a user asked from, which eviction must not let a process leave.
  const std::optional<CpuSet>& allowed = binding.request().allowed;
  if (allowed && binding.key.creator != 0) usable &= *allowed;
  const CpuSet others = usable - binding.cpus();
  for (const CpuSet& cpus :
       {others & site_.config().reserved_cpus, others - ledger_.held_below(kNoGrant), others}) {
    if (!cpus.empty()) return cpus;
  }
  return usable;
}

Result<> Reaper::evict(GrantNumber grant) {
  const Binding root = ledger_.at(grant);
  Eviction move{.cpus = cpus_to_evict_to(root)};
  if (const Binding* parent = ledger_.find(root.parent))
    move.heir = confinement_of(*parent, ledger_, site_);
  const Eviction stay{.heir = move.heir};

  // Parents first, since a child that has only masks cannot leave its parent's cpuset.
  std::vector<GrantNumber> tree = ledger_.descendants_of(grant);
  tree.insert(tree.begin(), grant);
  CpuController& controller = backends_.controller;
  const auto evict_to = [&](GrantNumber member, const Eviction& eviction) {
    return committer_.walk(grant, [&] { return controller.evict(member, eviction); });
  };
  Plan remnants{.urgency = Urgency::kFact};
  for (const GrantNumber member : tree) {
    const Binding& binding = ledger_.at(member);
    if (!is_nothing(immovable(root.allocation))) {
      BINDD_ASSIGN(const auto survivors,
                   committer_.walk(grant, [&] { return backends_.tracker.processes_of(member); }));
      Binding& remnant = remnants.change.put.emplace_back(binding);
      remnant.allocation = {immovable(binding.allocation)};
      remnant.presence = {};
      for (const ProcessStat& process : survivors) remnant.presence.processes.push_back(process.id);
      remnants.events.push_back({Event::Kind::kEvicted, member});
    }
    Result<> evicted = evict_to(member, binding.is_bound() ? move : stay);
    // A set that a scheduler chose is only a record, and its cpuset may allow no other CPUs.
    if (!evicted && root.asked().overlap) evicted = evict_to(member, stay);
    if (move.heir) {
      const bool has_cgroup = !controller.cgroup_of(root.parent).directory.empty();
      const Enforcement inherited =
          has_cgroup ? Enforcement::kCgroup
                     : std::min(binding.presence.enforcement, Enforcement::kAffinity);
      committer_.commit_presence(root.parent,
                                 Attached{inherited, ledger_.at(root.parent).presence.warning});
    }
    BINDD_TRY(evicted);
  }
  // The controller has let the survivors go, so they are taken up as they would be at a restart.
  committer_.walk(grant, [&] {
    for (const Binding& remnant : remnants.change.put) committer_.recover(remnant);
  });
  BINDD_TRY(committer_.commit(std::move(remnants)));
  return end_on_request({grant, EndCause::kReleased});
}

void Reaper::reap(GrantNumber grant) {
  ProcessTracker& tracker = backends_.tracker;
  // The end of a child's last process may be the end of its ancestors' too.
  while (const Binding* binding = ledger_.find(grant)) {
    const GrantNumber self = std::exchange(grant, binding->parent);
    const Lifetime& lifetime = binding->lifetime;
    if (!binding->is_lingering() && !lifetime.anchor.empty() && tracker.anchor_gone(self)) {
      end(self, EndCause::kAnchorGone);
    } else if ((binding->is_lingering() || lifetime.ends_when_empty) &&
               !tree_has_processes(ledger_, tracker, self)) {
      end(self, EndCause::kLastProcessEnded);
    }
  }
}

void Reaper::reap_named(std::string_view id) {
  std::vector<GrantNumber> namesakes;
  for (const Binding* binding : ledger_.with_id(id)) namesakes.push_back(binding->grant);
  for (const GrantNumber grant : namesakes) reap(grant);
}

void Reaper::look_at(const std::vector<GrantNumber>& grants) {
  for (const GrantNumber grant : grants) {
    reap(grant);
    if (ledger_.find(grant)) committer_.commit_presence(grant);
  }
}

void Reaper::reap_reported() { look_at(backends_.tracker.take_events()); }

void Reaper::reap_all() {
  reap_reported();
  std::vector<GrantNumber> mortal;
  for (const auto& [grant, binding] : ledger_.bindings()) {
    const Lifetime& lifetime = binding.lifetime;
    if (binding.is_lingering() || lifetime.ends_when_empty || !lifetime.anchor.empty())
      mortal.push_back(grant);
  }
  look_at(mortal);
}

bool Reaper::reap_overdue() {
  const size_t before = ledger_.bindings().size();
  reap_reported();
  look_at(backends_.tracker.unsure());
  return ledger_.bindings().size() < before;
}

void Reaper::reap_expired(Moment now) {
  while (const Binding* binding = ledger_.next_to_expire()) {
    if (*binding->lifetime.expires > now.since_boot || is_paused_on(binding->grant)) break;
    const GrantNumber parent = binding->parent;
    end(binding->grant, EndCause::kTtlRanOut);
    reap(parent);
  }
  std::vector<GrantNumber> over;
  for (const auto& [grant, reservation] : ledger_.reservations()) {
    if (reservation.period.until <= now.wall) over.push_back(grant);
  }
  for (const GrantNumber grant : over) end(grant, EndCause::kPeriodOver);
}

}  // namespace bindd
