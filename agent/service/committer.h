// The one way by which the ledger changes.
#pragma once

#include "agent/enforce/controller.h"
#include "agent/enforce/process_tracker.h"
#include "agent/ledger/store.h"
#include "agent/service/events.h"
#include "agent/service/plan/plan.h"

namespace bindd {

// What the service keeps in step with its ledger.
struct Backends {
  Store& store;
  ProcessTracker& tracker;
  Controller& controller;
};

class Committer {
 public:
  Committer(const Site& site, Backends backends, const Events& events)
      : site_(site), backends_(backends), events_(events) {}

  const Ledger& ledger() const { return ledger_; }
  // Takes up what recovery has rebuilt.
  void start_from(Ledger ledger) { ledger_ = std::move(ledger); }

  // Checks the invariants, journals, enforces, and emits the events, in that order. If any step
  // fails, all is as it was.
  Result<> commit(Plan plan);

  // Records the processes and the cgroup that a binding has now.
  void commit_presence(GrantNumber grant, std::optional<Attached> attached = std::nullopt) {
    (void)commit_presence(grant, std::move(attached), Urgency::kFact);
  }
  // Applies a binding's confinement again to the processes that it has.
  Result<> confine(const Binding& binding, SlotMoves moves = {}) const;

 private:
  Result<> commit_presence(GrantNumber grant, std::optional<Attached> attached, Urgency urgency);
  Result<> enforce(const Change& undo, const std::optional<ProcessToBind>& attachment);
  Result<> attach(const ProcessToBind& attachment);
  void roll_back(const Change& undo);
  void let_go(GrantNumber grant);
  void announce(const Event& event, const Change& undo) const;

  const Site& site_;
  Backends backends_;
  const Events& events_;
  Ledger ledger_;
};

// What the controller is to hold the binding's processes to.
Confinement confinement_of(const Binding& binding, const Ledger& ledger, const Site& site);

}  // namespace bindd
