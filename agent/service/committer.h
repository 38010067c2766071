// The one way by which the ledger changes.
#pragma once

#include <memory>
#include <span>

#include "agent/enforce/cpu_controller.h"
#include "agent/enforce/pause.h"
#include "agent/enforce/process_tracker.h"
#include "agent/ledger/store.h"
#include "agent/service/events.h"
#include "agent/service/plan/plan.h"

namespace bindd {

// What the service keeps in step with its ledger.
struct Backends {
  Store& store;
  ProcessTracker& tracker;
  CpuController& controller;  // the first of `controllers`, which takes processes in and out
  std::span<const std::unique_ptr<Controller>> controllers;
};

// Adds the binding's new presence to the plan, unless the binding already has that presence.
void plan_presence(Plan& planned, const Binding& binding, Presence presence);

class Committer {
 public:
  Committer(const Site& site, Backends backends, const Events& events)
      : site_(site), backends_(backends), events_(events) {}

  const Ledger& ledger() const { return ledger_; }
  // Takes over the ledger that recovery has rebuilt.
  void start_from(Ledger ledger) { ledger_ = std::move(ledger); }

  // Checks the invariants, journals, enforces, and emits the events, in that order. If any step
  // fails, the earlier steps are undone.
  Result<> commit(Plan plan);

  // Records the processes and the cgroup that a binding has now.
  void commit_presence(GrantNumber grant) {
    (void)commit_presence(grant, std::nullopt, Urgency::kFact);
  }
  // This overload is for a binding that has inherited the processes of an evicted child.
  void commit_presence(GrantNumber grant, Attached inherited);
  // Has every controller apply a binding's confinement again, and stops at the first that fails.
  Result<> confine(const Binding& binding, SlotMoves moves = {}) const;
  // Has every controller take up a binding that an earlier agent left.
  void recover(const Binding& binding) const;

  // Does `work` on the processes of the binding and its descendants. It may pause, and the
  // binding's ancestors are then kept as they are too. `work` must not commit.
  auto walk(GrantNumber grant, const auto& work) const {
    const Walk walking([this, grant](GrantNumber other) {
      return ledger_.is_within(other, grant) || ledger_.is_within(grant, other);
    });
    return work();
  }

 private:
  Result<> follow_changes(const std::vector<Binding>& earlier, const auto& follow);
  Result<> commit_presence(GrantNumber grant, std::optional<Attached> attached, Urgency urgency);
  Result<> enforce(const Transaction& undo, const std::optional<ProcessToBind>& attachment);
  Result<> attach(const ProcessToBind& attachment);
  Result<> prepare_cgroup(const Confinement& confinement, const CgroupRecord& cgroup) const;
  void roll_back(const Transaction& undo);
  void let_go(GrantNumber grant);
  void announce(const Event& event, const Transaction& undo) const;

  const Site& site_;
  Backends backends_;
  const Events& events_;
  Ledger ledger_;
};

// What the controllers are to hold the binding's processes to.
Confinement confinement_of(const Binding& binding, const Ledger& ledger, const Site& site,
                           bool with_note = true);

}  // namespace bindd
