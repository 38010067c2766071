#include "agent/ledger/invariants.h"

#include <algorithm>

namespace bindd {
namespace {

// The caller did nothing wrong, and should take its job elsewhere.
Error violation(const Holding& holding, std::string_view fault) {
  return {ErrorKind::kBusy,
          fmt::format("a fault in the agent was caught, and nothing has changed: job {} {}",
                      quote(holding.key.id), fault)};
}

struct InvariantCheck {
  const Ledger& ledger;
  const Transaction& undo;
  const Topology& host;

  Result<> unshared(const Holding& holding, const Holding& other, const Resources& both) const {
    if (is_nothing(both)) return Done{};
    return violation(
        holding, fmt::format("would share {} with {}", describe(both, host), quote(other.key.id)));
  }

  Result<> inside_parent(const Binding& binding) const {
    if (binding.drawn_from() == kNoGrant) return Done{};
    if (!ledger.find_holding(binding.drawn_from()))
      return violation(binding, "would have no parent");
    const Resources outside = outside_parent(ledger, binding);
    if (is_nothing(outside)) return Done{};
    return violation(binding,
                     fmt::format("would have {} outside its parent", describe(outside, host)));
  }

  Result<> around_children(const Binding& binding) const {
    for (const GrantNumber child : ledger.children_of(binding.grant))
      BINDD_TRY(inside_parent(ledger.at(child)));
    return Done{};
  }

  // A job that ends while it is suspended lingers beside whoever borrowed from it, and the two stay
  // together when their parent moves.
  bool lingered_beside(const Binding& sibling, const Binding& binding) const {
    if (!sibling.is_lingering()) return false;
    const auto one = std::ranges::find(undo.put, sibling.grant, &Binding::grant);
    const auto other = std::ranges::find(undo.put, binding.grant, &Binding::grant);
    return one != undo.put.end() && other != undo.put.end() &&
           overlap(one->allocation, other->allocation);
  }

  // A borrower that grows keeps what it has borrowed from a job that lingers.
  Resources borrowed_before(const Binding& sibling, const Binding& binding) const {
    const auto before = std::ranges::find(undo.put, binding.grant, &Binding::grant);
    if (!sibling.is_lingering() || before == undo.put.end() || before->is_suspended()) return {};
    return before->allocation;
  }

  Result<> claim(const Binding& binding) const {
    BINDD_TRY(inside_parent(binding));
    if (binding.state != BindingState::kActive) return Done{};
    for (const Binding* sibling : ledger.overlapping(binding)) {
      if (lingered_beside(*sibling, binding)) continue;
      BINDD_TRY(unshared(binding, *sibling,
                         double_booked(binding, *sibling) - borrowed_before(*sibling, binding)));
    }
    // What is left to check is that the siblings' quantities fit together.
    if (!has_quantities(binding.allocation)) return Done{};
    const Binding* parent = ledger.find(binding.parent);
    const Resources excess =
        contested(binding.allocation, ledger.resources_below(binding.parent) - binding.allocation,
                  parent ? Resources(parent->allocation) : all_of(host));
    if (is_nothing(excess)) return Done{};
    return violation(binding, fmt::format("would have {} too much", describe(excess, host)));
  }

  Result<> claim(const Reservation& reservation) const {
    const Resources all = all_of(host);
    for (const auto& [grant, other] : ledger.reservations()) {
      if (grant == reservation.grant || !other.period.overlaps(reservation.period)) continue;
      BINDD_TRY(
          unshared(reservation, other, contested(reservation.allocation, other.allocation, all)));
    }
    return Done{};
  }

  Result<> no_orphans(const Holding& gone) const {
    if (ledger.children_of(gone.grant).empty()) return Done{};
    return violation(gone, "would leave children behind");
  }
};

}  // namespace

Resources outside_parent(const Ledger& ledger, const Binding& binding) {
  const Holding* above = ledger.find_holding(binding.drawn_from());
  if (!above) return {};
  Resources outside = binding.allocation - above->allocation;
  // A job uses what its scheduler gave it, whether or not its reservation has that.
  if (binding.parent == kNoGrant) outside -= binding.spec->given;
  return outside;
}

Resources double_booked(const Binding& one, const Binding& other) {
  return without_quantities(kept_from(one, other) & kept_from(other, one));
}

Result<> check_invariants(const Ledger& ledger, const Transaction& undo, const Topology& host) {
  const InvariantCheck check{ledger, undo, host};
  for (const GrantNumber added : undo.drop) BINDD_TRY(check.claim(ledger.at(added)));
  for (const Binding& before : undo.put) {
    const Binding* after = ledger.find(before.grant);
    if (!after) {
      BINDD_TRY(check.no_orphans(before));
      continue;
    }
    if (!is_nothing(before.allocation - after->allocation))
      BINDD_TRY(check.around_children(*after));
    if (!is_nothing(after->allocation - before.allocation) ||
        (before.is_suspended() && after->state == BindingState::kActive)) {
      BINDD_TRY(check.claim(*after));
    }
  }
  for (const Reservation& cancelled : undo.reserve) BINDD_TRY(check.no_orphans(cancelled));
  for (const GrantNumber added : undo.cancel)
    BINDD_TRY(check.claim(ledger.reservations().at(added)));
  return Done{};
}

}  // namespace bindd
