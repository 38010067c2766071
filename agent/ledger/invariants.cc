#include "agent/ledger/invariants.h"

#include <algorithm>

namespace bindd {
namespace {

// The caller did nothing wrong, and should take its job elsewhere.
Error violation(const Holding& holding, std::string_view fault) {
  return {ErrorKind::kBusy,
          fmt::format("a fault in the agent was caught: {} {}", quote(holding.key.id), fault)};
}

Result<> check_inside_parent(const Ledger& ledger, const Binding& binding) {
  if (binding.drawn_from() == kNoGrant) return Done{};
  const Holding* above = ledger.find_holding(binding.drawn_from());
  if (!above) return violation(binding, "would have no parent");
  const bool has_schedulers_gpus = binding.parent == kNoGrant && binding.holds_given_gpus();
  if (!has_schedulers_gpus && in_common(binding.gpus(), above->gpus()) != binding.gpus()) {
    return violation(binding, "would have a GPU outside its parent");
  }
  if (above->cpus().contains(binding.cpus())) return Done{};
  return violation(
      binding, fmt::format("would have CPU {} outside its parent", binding.cpus() - above->cpus()));
}

// A job that ends while it is suspended lingers beside whoever borrowed from it, and the two stay
// together when their parent moves.
bool lingered_beside(const Binding& sibling, const Binding& binding, const Change& undo) {
  if (!sibling.is_lingering()) return false;
  const auto one = std::ranges::find(undo.put, sibling.grant, &Binding::grant);
  const auto other = std::ranges::find(undo.put, binding.grant, &Binding::grant);
  return one != undo.put.end() && other != undo.put.end() &&
         (one->cpus().intersects(other->cpus()) || !in_common(one->gpus(), other->gpus()).empty());
}

Result<> check_sole_owner(const Ledger& ledger, const Binding& binding, const Change& undo) {
  if (binding.state != BindingState::kActive) return Done{};
  if (binding.gpus().empty() && !ledger.has_overlap_below(binding.parent)) return Done{};
  for (const Binding* sibling : ledger.holders_below(binding.parent)) {
    if (sibling == &binding || lingered_beside(*sibling, binding, undo)) continue;
    if (sibling->cpus().intersects(binding.cpus()) && !may_share(binding, *sibling) &&
        !may_share(*sibling, binding)) {
      return violation(binding,
                       fmt::format("would share CPU {} with {}", binding.cpus() & sibling->cpus(),
                                   quote(sibling->key.id)));
    }
    if (double_books_gpus(binding, *sibling)) {
      return violation(binding, "would share a GPU with " + quote(sibling->key.id));
    }
  }
  return Done{};
}

Result<> check_claim(const Ledger& ledger, const Binding& binding, const Change& undo) {
  BINDD_TRY(check_inside_parent(ledger, binding));
  for (const GrantNumber child : ledger.children_of(binding.grant)) {
    BINDD_TRY(check_inside_parent(ledger, ledger.at(child)));
  }
  return check_sole_owner(ledger, binding, undo);
}

Result<> check_no_orphans(const Ledger& ledger, const Holding& gone) {
  if (ledger.children_of(gone.grant).empty()) return Done{};
  return violation(gone, "would leave children behind");
}

}  // namespace

bool may_share(const Binding& binding, const Binding& sibling) {
  return binding.asked().overlap && sibling.asked().cpus &&
         binding.key.source == sibling.key.source;
}

bool may_share_gpus(const Binding& binding, const Binding& sibling) {
  const bool is_schedulers =
      !binding.key.source.empty() || (binding.asked().overlap && sibling.asked().overlap);
  if (!is_schedulers || binding.key.source != sibling.key.source ||
      binding.key.creator != sibling.key.creator) {
    return false;
  }
  return binding.parent == kNoGrant ? binding.holds_given_gpus() && sibling.holds_given_gpus()
                                    : binding.holds_given_gpus() || sibling.holds_given_gpus();
}

bool double_books_gpus(const Binding& binding, const Binding& sibling) {
  return !in_common(binding.gpus(), sibling.gpus()).empty() && !may_share_gpus(binding, sibling);
}

Result<> check_invariants(const Ledger& ledger, const Change& undo) {
  for (const GrantNumber added : undo.drop) BINDD_TRY(check_claim(ledger, ledger.at(added), undo));
  for (const Binding& before : undo.put) {
    const Binding* after = ledger.find(before.grant);
    if (!after) {
      BINDD_TRY(check_no_orphans(ledger, before));
    } else if (after->cpus() != before.cpus() ||
               (before.is_suspended() && after->state == BindingState::kActive)) {
      BINDD_TRY(check_claim(ledger, *after, undo));
    }
  }
  for (const Reservation& cancelled : undo.reserve) BINDD_TRY(check_no_orphans(ledger, cancelled));
  for (const GrantNumber added : undo.cancel) {
    const Reservation& reservation = ledger.reservations().at(added);
    for (const auto& [grant, other] : ledger.reservations()) {
      if (grant != added && other.period.overlaps(reservation.period) &&
          (other.cpus().intersects(reservation.cpus()) ||
           !in_common(other.gpus(), reservation.gpus()).empty())) {
        return violation(reservation, "would share CPUs or GPUs with " + quote(other.key.id));
      }
    }
  }
  return Done{};
}

}  // namespace bindd
