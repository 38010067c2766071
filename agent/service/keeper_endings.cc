// The keeper's part in a binding's end.
#include <algorithm>

#include "agent/base/text.h"
#include "agent/service/keeper.h"
#include "agent/service/naming.h"

namespace bindd {

void Keeper::drop(GrantNumber grant) {
  const Binding& binding = ledger_.at(grant);
  if (binding.expires) expiries_.erase({*binding.expires, grant});
  controller_.remove(grant);
  tracker_.forget(grant);
  ledger_.drop(grant);
  if (store_) store_->drop(ledger_, grant);
  ++changes_;
}

void Keeper::discard(GrantNumber grant) { drop(grant); }

// Its lingering jobs keep their own CPUs, and no more.
void Keeper::drop_reservation(GrantNumber grant) {
  while (!ledger_.children_of(grant).empty()) {
    Binding job = ledger_.at(*ledger_.children_of(grant).begin());
    job.parent = kNoParent;
    const Binding* const moved = &ledger_.put(std::move(job));
    if (store_) store_->put_regardless(ledger_, {&moved, 1});
  }
  ledger_.drop(grant);
  ++changes_;
  if (const Result<> stored = store_ ? store_->rewrite_reservations(ledger_) : Done{}; !stored) {
    log(Severity::kWarning, stored.error().message);
  }
}

void Keeper::end(GrantNumber grant, std::string_view why) {
  const std::vector<GrantNumber> tree = ledger_.tree_of(grant);
  // Children first: whatever a crash leaves undone, the caller's repeat will find.
  for (auto member = tree.rbegin(); member != tree.rend(); ++member) {
    const Binding& binding = ledger_.at(*member);
    if (binding.ended) {
      collect(*member);
      continue;
    }
    const bool lingers = !binding.reservation && has_processes(*member);
    log(Severity::kInfo, fmt::format("released {}: {}{}", log_fields(binding),
                                     *member == grant ? why : "its parent ended",
                                     lingers ? "; its CPUs linger while it has processes" : ""));
    ++releases_;
    if (binding.reservation) {
      drop_reservation(*member);
    } else if (!lingers && ledger_.children_of(*member).empty()) {
      drop(*member);
    } else {
      Binding lingering = binding;
      lingering.ended = true;
      // Its processes may run again, so its CPUs must not come free when a borrower ends.
      const Binding* parent = ledger_.find(binding.parent);
      if (!parent || !parent->suspended_at) lingering.suspended_at.reset();
      const Binding* const changed = &ledger_.put(std::move(lingering));
      if (store_) store_->put_regardless(ledger_, {&changed, 1});
      ++changes_;
    }
  }
}

// Drops a lingering binding that has nothing left.
void Keeper::collect(GrantNumber grant) {
  if (!ledger_.children_of(grant).empty() || tracker_.has_processes(grant)) return;
  log(Severity::kInfo,
      fmt::format("freed {}: it lingers no longer", log_fields(ledger_.at(grant))));
  drop(grant);
}

// A child's processes go back to its parent. For others it is the first there is of: the site's
// reserved CPUs, those that nobody holds, other jobs', and its own.
CpuSet Keeper::refuge_from(const Binding& binding) const {
  const GrantNumber level = ledger_.level_below(binding.parent);
  if (level != kNoParent) return ledger_.at(level).cpus;
  CpuSet pool = site_.online() - site_.state().isolated;
  // This has the cpuset that a user asked from, which eviction must be no way out of.
  const std::optional<CpuSet> allowed = binding.request.checked()->allowed;
  if (allowed && binding.key.creator != 0) pool &= *allowed;
  const CpuSet others = pool - binding.cpus;
  for (const CpuSet& refuge :
       {others & site_.config().reserved_cpus, others - ledger_.held_on(level), others}) {
    if (!refuge.empty()) return refuge;
  }
  return pool;
}

Result<> Keeper::evict(GrantNumber grant) {
  const Binding root = ledger_.at(grant);
  const GrantNumber heir = ledger_.level_below(root.parent);
  Eviction refuge{.cpus = refuge_from(root)};
  if (heir != kNoParent) refuge.heir = confinement_of(ledger_.at(heir));
  const Eviction stay{.heir = refuge.heir};

  // Parents first, since a child that has only masks cannot leave its parent's cpuset.
  const std::vector<GrantNumber> tree = ledger_.tree_of(grant);
  for (const GrantNumber member : tree) {
    const Binding& binding = ledger_.at(member);
    Result<> evicted = controller_.evict(member, binding.is_bound() ? refuge : stay);
    // A set that a scheduler chose is only a record, and its cpuset may allow no other CPUs.
    if (!evicted && root.ask.overlap) evicted = controller_.evict(member, stay);
    if (heir != kNoParent) record_inheritance(ledger_.at(heir), binding.enforcement);
    BINDD_TRY(evicted);
  }
  for (auto member = tree.rbegin(); member != tree.rend(); ++member) collect(*member);
  return Done{};
}

void Keeper::record_inheritance(Binding heir, Enforcement of_child) {
  const bool has_cgroup = !controller_.cgroup_of(heir.grant).directory.empty();
  heir.enforcement =
      std::max(heir.enforcement,
               has_cgroup ? Enforcement::kCgroup : std::min(of_child, Enforcement::kAffinity));
  record_foothold(std::move(heir));
}

void Keeper::reclaim(GrantNumber grant) {
  // The end of a child's last process may be the end of its ancestors' too.
  for (const Binding* binding = ledger_.find(grant); binding && !binding->reservation;
       binding = ledger_.find(grant)) {
    const GrantNumber self = std::exchange(grant, binding->parent);
    if (binding->ended) {
      collect(self);
    } else if (!binding->anchor.empty() && tracker_.anchor_gone(self)) {
      end(self, "its anchor is gone");
    } else if (binding->ends_when_empty && !has_processes(self)) {
      end(self, "its last process ended");
    }
  }
}

void Keeper::reclaim_named(std::string_view id) {
  std::vector<GrantNumber> namesakes;
  for (const Binding* binding : ledger_.with_id(id)) namesakes.push_back(binding->grant);
  for (const GrantNumber grant : namesakes) reclaim(grant);
}

void Keeper::reclaim_reported() {
  for (const GrantNumber grant : tracker_.take_events()) {
    reclaim(grant);
    if (const Binding* survivor = ledger_.find(grant)) record_foothold(*survivor);
    ++changes_;
  }
}

void Keeper::reclaim_all() {
  reclaim_reported();
  std::vector<GrantNumber> mortal;
  for (const auto& [grant, binding] : ledger_.bindings()) {
    if (binding.ended || binding.ends_when_empty || !binding.anchor.empty())
      mortal.push_back(grant);
  }
  for (const GrantNumber grant : mortal) {
    reclaim(grant);
    if (const Binding* survivor = ledger_.find(grant)) record_foothold(*survivor);
  }
}

void Keeper::reclaim_expired(Now now) {
  while (!expiries_.empty() && expiries_.begin()->first <= now.since_boot) {
    const GrantNumber grant = expiries_.extract(expiries_.begin()).value().second;
    end(grant, "its ttl ran out");
  }
  const std::vector<GrantNumber> reservations(ledger_.reservations().begin(),
                                              ledger_.reservations().end());
  for (const GrantNumber grant : reservations) {
    if (ledger_.at(grant).reservation->until <= now.wall) end(grant, "the reservation is over");
  }
}

std::optional<Milliseconds> Keeper::next_expiry() const {
  return expiries_.empty() ? std::nullopt : std::optional(expiries_.begin()->first);
}

}  // namespace bindd
