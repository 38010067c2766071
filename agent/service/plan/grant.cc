// Plans for new bindings and reservations.
#include "agent/service/admit/naming.h"
#include "agent/service/admit/policy.h"
#include "agent/service/plan/plan.h"
#include "agent/service/plan/shielding.h"

namespace bindd {
namespace {

bool is_by_count(const Binding& draft) { return draft.asked().implicit && !draft.asked().cpus; }

// Where the site or the parent leaves nothing to place.
UnboundCause why_not_placed(const Ledger& ledger, const Config& config, const Binding& draft) {
  if (!config.enabled) return UnboundCause::kDisabled;
  if (is_by_count(draft) && !config.implicit) return UnboundCause::kNotAsked;
  const Binding* parent = ledger.find(draft.parent);
  const bool has_no_pool =
      parent && parent->cpus().empty() && (is_by_count(draft) || parent->unbound);
  return has_no_pool ? UnboundCause::kParentUnbound : UnboundCause::kNone;
}

OrRefusal<Done> check_parent_is_open(const Ledger& ledger, const Binding& draft, Moment now) {
  const Binding* parent = ledger.find(draft.parent);
  if (parent && parent->is_suspended()) {
    return Refusal{{ErrorKind::kBusy, name_of(*parent) + " is suspended"}, Stage::kPolicy};
  }
  const Reservation* reservation = ledger.find_reservation(draft.reservation);
  if (reservation && !reservation->has_begun(now)) {
    return Refusal{{ErrorKind::kBusy, fmt::format("{} starts at {}", name_of(*reservation),
                                                  format_time(reservation->period.from))},
                   Stage::kPolicy};
  }
  return Done{};
}

OrRefusal<Allocation> allocate_draft(const Ledger& ledger, const Pool& pool, const NewBinding& spec,
                                     Moment now) {
  const Binding& draft = spec.draft;
  BINDD_TRY(check_parent_is_open(ledger, draft, now));
  if (!draft.request().shield) return allocate(pool, *draft.spec, spec.reason);
  BINDD_TRY(check_can_be_shielded(ledger, draft));
  BINDD_ASSIGN(Allocation allocation, allocate(pool, *draft.spec, spec.reason));
  BINDD_TRY(check_shield_leaves_a_cpu(ledger, pool.site(), draft, allocation.cpus));
  return allocation;
}

OrRefusal<Done> place_draft(const Ledger& ledger, const Site& site, NewBinding& spec, Moment now) {
  Binding& draft = spec.draft;
  Pool pool = Pool::of(draft, ledger, site, now);
  if (spec.also_busy) pool.add_busy(*spec.also_busy);
  OrRefusal<Allocation> allocation = allocate_draft(ledger, pool, spec, now);
  if (allocation) {
    draft.allocation = *std::move(allocation);
    const Binding* parent = ledger.find(draft.parent);
    if (site.config().observe || (parent && parent->unbound.cause == UnboundCause::kObserving)) {
      draft.unbound = {UnboundCause::kObserving};
    }
    return Done{};
  }

  Refusal refusal = allocation.error();
  if (site.config().observe || is_by_count(draft)) {
    draft.unbound = {
        site.config().observe ? UnboundCause::kWouldBeRefused : UnboundCause::kImplicitDoesNotFit,
        refusal.message};
    return Done{};
  }
  if (spec.would_wait && refusal.kind == ErrorKind::kBusy)
    refusal.waiting = prospects_of(pool, *draft.spec);
  refusal.message += changes_in_words(draft.spec->changed);
  return refusal;
}

// A job without CPUs still gets the GPUs that it asks for, unless a scheduler decides on those.
OrRefusal<Done> add_asked_gpus(const Ledger& ledger, const Site& site, NewBinding& spec,
                               Moment now) {
  Binding& draft = spec.draft;
  const Request& request = draft.request();
  if (request.gpus == 0 || !is_nothing(without_quantities(draft.allocation)) ||
      !draft.key.source.empty() || site.config().observe ||
      (draft.unbound && draft.unbound.cause != UnboundCause::kParentUnbound)) {
    return Done{};
  }
  Pool pool = Pool::of(draft, ledger, site, now);
  if (spec.also_busy) pool.add_busy(*spec.also_busy);
  if (request.gpus == kAll && pool.offered().gpus.empty()) return Done{};
  const OrRefusal<Done> open = check_parent_is_open(ledger, draft, now);
  OrRefusal<Allocation> allocation =
      open ? allocate_gpus_alone(pool, request, spec.reason) : open.error();
  if (allocation) {
    draft.allocation = *std::move(allocation);
    return Done{};
  }
  Refusal refusal = allocation.error();
  if (refusal.kind == ErrorKind::kBusy) refusal.waiting = Waiting::kMayHelp;
  return refusal;
}

}  // namespace

OrRefusal<Plan> plan(const Ledger& ledger, const Site& site, NewBinding spec, Moment now) {
  Binding& draft = spec.draft;
  if (const UnboundCause cause = why_not_placed(ledger, site.config(), draft);
      cause != UnboundCause::kNone) {
    draft.unbound = {cause};
  }
  if (!draft.unbound) BINDD_TRY(place_draft(ledger, site, spec, now));
  if (draft.unbound && draft.cpus().empty()) draft.allocation = unplaced_allocation(draft, ledger);
  BINDD_TRY(add_asked_gpus(ledger, site, spec, now));
  draft.grant = ledger.next_grant();
  draft.since = now;
  if (draft.lifetime.ttl) draft.lifetime.expires = now.since_boot + *draft.lifetime.ttl;

  Plan planned{.events = {{Event::Kind::kGranted, draft.grant}}, .urgency = Urgency::kClaim};
  planned.change.put.push_back(std::move(draft));
  return planned;
}

OrRefusal<Plan> plan(const Ledger& ledger, const Site& site, NewReservation spec, Moment now) {
  Reservation& draft = spec.draft;
  const auto place = [&](Pool::SuspendedJobs suspended) {
    return allocate(Pool::of(draft, ledger, site, now, suspended), *draft.spec);
  };
  // A suspended job will want its own resources back, so a reservation takes those last.
  OrRefusal<Allocation> allocation = place(Pool::SuspendedJobs::kAreRivals);
  if (!allocation) allocation = place(Pool::SuspendedJobs::kLend);
  BINDD_ASSIGN(draft.allocation,
               std::move(allocation).context("the reservation cannot be guaranteed"));
  draft.grant = ledger.next_grant();
  draft.since = now;
  return Plan{.change = {.reserve = {draft}},
              .events = {{Event::Kind::kGranted, draft.grant}},
              .urgency = Urgency::kClaim};
}

}  // namespace bindd
