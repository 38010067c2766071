// The plan for ending a holding. CPUs are free only when the last process has left them.
#include <algorithm>

#include "agent/service/plan/plan.h"

namespace bindd {

Plan plan(const Ledger& ledger, const Ending& spec) {
  const bool is_reservation = ledger.find_reservation(spec.grant) != nullptr;
  std::vector<GrantNumber> children_first = ledger.descendants_of(spec.grant);
  std::ranges::reverse(children_first);
  if (!is_reservation) children_first.push_back(spec.grant);

  Plan planned;
  std::set<GrantNumber> staying = spec.with_processes;
  for (const GrantNumber grant : children_first) {
    const Binding& binding = ledger.at(grant);
    const bool stays = staying.contains(grant);
    if (!binding.is_lingering()) {
      planned.events.push_back({stays ? Event::Kind::kEndedAndLingers : Event::Kind::kEnded, grant,
                                grant == spec.grant ? spec.cause : EndCause::kParentEnded,
                                spec.released_by});
    } else if (!stays) {
      planned.events.push_back({Event::Kind::kFreed, grant});
    }

    if (!stays) {
      planned.change.drop.push_back(grant);
      continue;
    }
    staying.insert(binding.parent);
    if (binding.is_lingering() && binding.reservation != spec.grant) continue;
    // Even if it was suspended: its processes may run again, so its CPUs must not come free when a
    // borrower ends.
    Binding& lingering = planned.change.put.emplace_back(binding);
    lingering.state = BindingState::kLingering;
    if (lingering.reservation == spec.grant) lingering.reservation = kNoGrant;
  }
  if (is_reservation) {
    planned.change.cancel.push_back(spec.grant);
    planned.events.push_back({Event::Kind::kEnded, spec.grant, spec.cause, spec.released_by});
  }
  return planned;
}

}  // namespace bindd
