#include "agent/service/committer.h"

#include <algorithm>
#include <iterator>

#include "agent/ledger/invariants.h"
#include "agent/ledger/record.h"
#include "agent/placement/devices/locality.h"
#include "agent/service/plan/gpu_access.h"

namespace bindd {
namespace {

// The processes of a slot that is no more get the whole grant.
SlotMoves slot_moves(const Allocation& before, const Allocation& after) {
  SlotMoves moves;
  for (size_t slot = 0; slot < before.slots.size(); ++slot) {
    moves.push_back(
        {before.slots[slot].cpus, slot < after.slots.size() ? after.slots[slot].cpus : after.cpus});
  }
  return moves;
}

bool is_confined(const Binding& binding) {
  return binding.presence.enforcement != Enforcement::kNone;
}

// A shield stands even while its job has no process.
bool is_enforced(const Binding& binding) {
  return is_confined(binding) || binding.has_own_shield();
}

std::optional<Shield> shield_around(const Binding& binding, const Ledger& ledger) {
  const Binding* top = &binding;
  while (top && top->parent != kNoGrant) top = ledger.find(top->parent);
  if (!top || !top->has_own_shield()) return std::nullopt;
  return Shield{top->grant, top->cpus(), top->state == BindingState::kActive};
}

bool holds_otherwise(const Binding& before, const Binding& after) {
  return after.allocation != before.allocation || after.spec != before.spec;
}

Result<> check_clear_of_walk(const Plan& plan) {
  if (!is_paused()) return Done{};
  for (const Binding& binding : plan.change.put) BINDD_TRY(check_not_paused_on(binding.grant));
  for (const GrantNumber grant : plan.change.drop) BINDD_TRY(check_not_paused_on(grant));
  for (const Turnover& turnover : plan.change.turnovers)
    BINDD_TRY(check_not_paused_on(turnover.grant));
  return plan.attachment ? check_not_paused_on(plan.attachment->grant) : Done{};
}

}  // namespace

Confinement confinement_of(const Binding& binding, const Ledger& ledger, const Site& site,
                           bool with_note) {
  Confinement confinement{.grant = binding.grant,
                          .cpus = binding.cpus(),
                          .note = with_note ? to_record(binding) : "",
                          .job = binding.key.id,
                          .held = binding.allocation,
                          .cgroup = binding.presence.cgroup,
                          .shield = shield_around(binding, ledger),
                          .denied_gpus = gpus_to_deny(ledger, site, binding)};
  confinement.since = binding.since.since_boot;
  // A child that holds no memory is limited to that of its nearest ancestor that holds some.
  for (const Binding* above = ledger.find(binding.parent); above && confinement.held.memory == 0;
       above = ledger.find(above->parent)) {
    confinement.held.memory = above->allocation.memory;
  }
  // The nearest `-bmem local` above a child holds for that child too.
  for (const Holding* above = &binding; above && confinement.mems.empty();) {
    if (above->request().memory == MemoryMode::kLocal) {
      confinement.mems = memory_policy_nodes(site.topology(), above->cpus(), MemoryMode::kLocal);
    }
    const Binding* child = ledger.find(above->grant);
    above = child ? ledger.find_holding(child->drawn_from()) : nullptr;
  }
  return confinement;
}

void plan_presence(Plan& planned, const Binding& binding, Presence presence) {
  if (!std::ranges::is_sorted(presence.processes)) std::ranges::sort(presence.processes);
  if (presence == binding.presence) return;
  Event& event = planned.events.emplace_back(Event{Event::Kind::kProcessesChanged, binding.grant});
  std::vector<ProcessId> after = std::exchange(presence.processes, binding.presence.processes);
  const std::vector<ProcessId>& before = presence.processes;
  const bool is_launch = binding.allocation.slots.size() > 1 && planned.change.put.empty();
  if (is_launch && presence == binding.presence && std::ranges::is_sorted(before)) {
    Turnover& turnover = planned.change.turnovers.emplace_back(Turnover{binding.grant});
    std::ranges::set_difference(after, before, std::back_inserter(turnover.came));
    std::ranges::set_difference(before, after, std::back_inserter(turnover.left));
    event.are_all_new = turnover.left.empty();
    return;
  }
  presence.processes = std::move(after);
  if (planned.change.put.empty()) planned.change.put.push_back(binding);
  planned.change.put.front().presence = std::move(presence);
}

Result<> Committer::commit(Plan plan) {
  BINDD_TRY(check_clear_of_walk(plan));
  // If the agent is killed while it moves processes, the next one finishes the move.
  for (Binding& next : plan.change.put) {
    const Binding* before = ledger_.find(next.grant);
    if (!before || !is_confined(next) || next.allocation == before->allocation) continue;
    next.presence.moving_from = before->cpus();
    next.presence.moving_from_slots = before->allocation.slots;
  }
  Transaction undo = ledger_.apply(plan.change);
  Result<> recorded = check_invariants(ledger_, undo, site_.topology());
  // Only now does the ledger know where a new binding lies.
  if (recorded && !undo.drop.empty()) recorded = check_not_paused_on(undo.drop.front());
  if (recorded) recorded = backends_.store.record(ledger_, plan.change, plan.urgency);
  if (!recorded) {
    ledger_.apply(undo);
    return recorded;
  }
  if (Result<> enforced = enforce(undo, plan.attachment); !enforced) {
    roll_back(undo);
    // A call during a pause may have queued behind, or listed, what has now been undone.
    if (has_paused()) events_.emit(&Subscriber::on_site);
    // The process may be bound although that could not be recorded.
    if (plan.attachment && ledger_.find(plan.attachment->grant))
      commit_presence(plan.attachment->grant);
    return enforced;
  }
  std::ranges::sort(undo.put, {}, &Binding::grant);  // for announce() to search
  // The history reads a cgroup's CPU time before the cgroup goes.
  for (const Event& event : plan.events) announce(event, undo);
  for (const GrantNumber grant : plan.change.drop) let_go(grant);
  for (const Binding& moved : plan.change.put) {
    if (!moved.presence.moving_from.empty()) commit_presence(moved.grant);
  }
  return Done{};
}

// Calls `follow(before, after)` for each binding of a changed tree that remains, until a call
// fails.
Result<> Committer::follow_changes(const std::vector<Binding>& earlier, const auto& follow) {
  const auto oldest = std::ranges::min_element(earlier, {}, &Binding::grant);
  if (oldest == earlier.end()) return Done{};
  const Binding* root = ledger_.find(oldest->grant);
  const bool vacates = root && !oldest->is_suspended() && !is_paused();
  if (vacates) ledger_.set_vacating({{root->parent, oldest->allocation - root->allocation}});
  Result<> followed = walk(oldest->grant, [&]() -> Result<> {
    for (const Binding& before : earlier) {
      if (const Binding* after = ledger_.find(before.grant)) BINDD_TRY(follow(before, *after));
    }
    return Done{};
  });
  if (vacates) ledger_.set_vacating(std::nullopt);
  return followed;
}

Result<> Committer::enforce(const Transaction& undo,
                            const std::optional<ProcessToBind>& attachment) {
  for (const GrantNumber added : undo.drop) {
    const Binding& binding = ledger_.at(added);
    const Anchor& anchor = binding.lifetime.anchor;
    if (!anchor.empty()) BINDD_TRY(backends_.tracker.watch_anchor(added, anchor));
    if (binding.has_own_shield())
      BINDD_TRY(backends_.controller.raise_shield(confinement_of(binding, ledger_, site_, false)));
  }
  const auto follow = [this](const Binding& before, const Binding& after) -> Result<> {
    if (holds_otherwise(before, after))
      return confine(after, slot_moves(before.allocation, after.allocation));
    if (after.state == before.state) return Done{};
    if (after.has_own_shield()) {
      // A job ends or is suspended whatever the kernel says, but never resumes without its shield.
      const Result<> confined = confine(after);
      if (after.state == BindingState::kActive) BINDD_TRY(confined);
    } else if (!after.is_lingering()) {
      // This only renews the cgroup's note, which outlasts a damaged journal.
      (void)confine(after);
    }
    return Done{};
  };
  BINDD_TRY(follow_changes(undo.put, follow));
  if (!attachment) return Done{};
  BINDD_TRY(attach(*attachment));
  // A new anchor comes last, so that any failure leaves the old anchor watched.
  for (const Binding& before : undo.put) {
    const Binding* after = ledger_.find(before.grant);
    if (after && after->lifetime.anchor != before.lifetime.anchor)
      BINDD_TRY(backends_.tracker.watch_anchor(before.grant, after->lifetime.anchor));
  }
  return Done{};
}

Result<> Committer::attach(const ProcessToBind& attachment) {
  const Binding& binding = ledger_.at(attachment.grant);
  AttachOptions options = attachment.options;
  // A note lists every slot, so a launch's later ranks leave the cgroup's note as it is.
  const bool needs_note =
      !options.others_follow ||
      (!is_confined(binding) && backends_.controller.strongest() == Enforcement::kCgroup &&
       options.method != AttachOptions::Method::kWatchOnly);
  const Confinement confinement = confinement_of(binding, ledger_, site_, needs_note);
  options.before_entry = [&](const CgroupRecord& cgroup) {
    return prepare_cgroup(confinement, cgroup);
  };
  Result<Attached> attached = walk(binding.grant, [&] {
    return backends_.controller.attach(confinement, attachment.process, options);
  });
  if (!attached) {
    // The CPU controller has undone its own part.
    for (const auto& controller : backends_.controllers.subspan(1)) {
      if (!is_confined(binding)) controller->remove(binding.grant);
    }
    return attached.error();
  }
  walk(binding.grant, [&] {
    for (const auto& controller : backends_.controllers)
      controller->follow_processes(binding.grant);
  });
  // The plan has recorded a rank's own process. The last rank's call records whatever else is new.
  const bool is_recorded = options.others_follow && options.is_caller &&
                           attached->enforcement == binding.presence.enforcement &&
                           attached->warning == binding.presence.warning &&
                           backends_.controller.cgroup_of(binding.grant) == binding.presence.cgroup;
  if (!is_recorded) {
    BINDD_TRY(commit_presence(attachment.grant, *std::move(attached), Urgency::kRequest));
  }
  events_.emit(&Subscriber::on_attachment, ledger_.at(attachment.grant), attachment.process);
  return Done{};
}

// The CPU controller has made the cgroup. The others add their parts to it.
Result<> Committer::prepare_cgroup(const Confinement& confinement,
                                   const CgroupRecord& cgroup) const {
  for (const auto& controller : backends_.controllers.subspan(1)) {
    Confinement inside = confinement;
    inside.cgroup = cgroup;
    BINDD_TRY(controller->apply(inside));
  }
  return Done{};
}

void Committer::roll_back(const Transaction& undo) {
  const Transaction abandoned = ledger_.apply(undo);
  (void)backends_.store.record(ledger_, undo, Urgency::kFact);
  for (const GrantNumber grant : undo.drop) let_go(grant);
  // A controller that fails again must not keep the others from going back.
  const auto go_back = [this](const Binding& tried, const Binding& binding) -> Result<> {
    if (!is_enforced(binding)) return Done{};
    if (!holds_otherwise(tried, binding) && tried.state == binding.state) return Done{};
    Confinement confinement = confinement_of(binding, ledger_, site_);
    confinement.moves = slot_moves(tried.allocation, binding.allocation);
    for (const auto& controller : backends_.controllers) (void)controller->apply(confinement);
    return Done{};
  };
  (void)follow_changes(abandoned.put, go_back);
}

// In reverse, so that the cgroup is the last to go.
void Committer::let_go(GrantNumber grant) {
  std::for_each(backends_.controllers.rbegin(), backends_.controllers.rend(),
                [&](const auto& controller) { controller->remove(grant); });
  backends_.tracker.forget(grant);
}

void Committer::recover(const Binding& binding) const {
  const Presence& presence = binding.presence;
  Confinement confinement = confinement_of(binding, ledger_, site_);
  if (!presence.moving_from.empty()) confinement.cpus = presence.moving_from;
  for (const auto& controller : backends_.controllers)
    controller->recover(confinement, presence.processes);
  if (presence.moving_from.empty()) return;
  SlotMoves moves = slot_moves({{}, presence.moving_from_slots}, binding.allocation);
  // A process that has been moved already keeps its new slot.
  for (const Resources& slot : binding.allocation.slots) moves.push_back({slot.cpus, slot.cpus});
  (void)confine(binding, std::move(moves));
}

void Committer::announce(const Event& event, const Transaction& undo) const {
  if (const Binding* binding = ledger_.find(event.grant)) {
    events_.emit(&Subscriber::on_binding, event, *binding);
  } else if (const Reservation* reservation = ledger_.find_reservation(event.grant)) {
    events_.emit(&Subscriber::on_reservation, event, *reservation);
  } else if (const auto gone = std::ranges::lower_bound(undo.put, event.grant, {}, &Binding::grant);
             gone != undo.put.end() && gone->grant == event.grant) {
    events_.emit(&Subscriber::on_binding, event, *gone);
  } else {
    events_.emit(&Subscriber::on_reservation, event, undo.reserve.front());
  }
}

void Committer::commit_presence(GrantNumber grant, Attached inherited) {
  (void)commit_presence(grant, std::move(inherited), Urgency::kFact);
  // These may be the binding's first processes, so that its cgroup is new.
  if (const Binding& binding = ledger_.at(grant); is_confined(binding))
    (void)prepare_cgroup(confinement_of(binding, ledger_, site_), binding.presence.cgroup);
  commit_presence(grant);
}

Result<> Committer::commit_presence(GrantNumber grant, std::optional<Attached> attached,
                                    Urgency urgency) {
  BINDD_TRY(check_not_paused_on(grant));
  const Binding& binding = ledger_.at(grant);
  Presence presence{binding.presence.enforcement, binding.presence.warning,
                    backends_.controller.cgroup_of(grant), backends_.tracker.watched(grant)};
  if (attached && attached->enforcement >= presence.enforcement) {
    presence.enforcement = attached->enforcement;
    presence.warning = std::move(attached->warning);
  }
  for (const auto& controller : backends_.controllers) {
    controller->follow_processes(grant);
    controller->report(grant, presence);
  }
  Plan planned{.urgency = urgency};
  plan_presence(planned, binding, std::move(presence));
  return planned.events.empty() ? Done{} : commit(std::move(planned));
}

Result<> Committer::confine(const Binding& binding, SlotMoves moves) const {
  if (!is_enforced(binding)) return Done{};
  Confinement confinement = confinement_of(binding, ledger_, site_);
  confinement.moves = std::move(moves);
  return walk(binding.grant, [&]() -> Result<> {
    for (const auto& controller : backends_.controllers) BINDD_TRY(controller->apply(confinement));
    return Done{};
  });
}

}  // namespace bindd
