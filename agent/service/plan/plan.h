// Planning is pure: it reads the ledger and the site, and says what would change. The Committer
// then makes the change.
//
//   BINDD_ASSIGN(Plan planned, plan(ledger, site, Suspension{grant}, now));
//   BINDD_TRY(committer.commit(std::move(planned)));
#pragma once

#include <optional>
#include <set>
#include <vector>

#include "agent/enforce/cpu_controller.h"
#include "agent/ledger/store.h"
#include "agent/service/events.h"
#include "agent/service/plan/allocate.h"

namespace bindd {

struct ProcessToBind {
  GrantNumber grant = kNoGrant;
  ProcessId process;
  AttachOptions options;
};

struct Plan {
  Transaction change;
  std::vector<Event> events;
  Urgency urgency = Urgency::kRequest;
  // A process to bind. If binding it fails, the whole plan fails.
  std::optional<ProcessToBind> attachment;
};

// The plan puts one binding. That binding is unbound if the site or job prefers that to a refusal.
struct NewBinding {
  Binding draft;  // complete, except for the grant number and the allocation
  std::optional<Resources> also_busy;
  bool would_wait = false;  // If true, a refusal should say whether waiting helps.
  Reason reason = Reason::kWanted;
};

struct NewReservation {
  Reservation draft;
};

// Suspension and Resumption include the descendants. The plan is empty if there is nothing to do.
struct Suspension {
  GrantNumber grant;
};

// Each binding gets its own CPUs if they are free, and is otherwise placed anew and moved.
struct Resumption {
  GrantNumber grant;
};

// The binding keeps its immovable resources, its children's CPUs, and as many of its own CPUs as it
// can. The plan is empty where the site binds nothing and prefers that to a refusal.
struct Resizing {
  GrantNumber grant;
  Spec spec;
  CpuSet also_busy;
};

struct Ending {
  GrantNumber grant;  // a binding or a reservation
  EndCause cause;
  uid_t released_by = 0;
  std::set<GrantNumber> with_processes;  // These bindings linger, and so do their ancestors.
};

OrRefusal<Plan> plan(const Ledger& ledger, const Site& site, NewBinding spec, Moment now);
OrRefusal<Plan> plan(const Ledger& ledger, const Site& site, NewReservation spec, Moment now);
OrRefusal<Plan> plan(const Ledger& ledger, const Site& site, Suspension spec, Moment now);
OrRefusal<Plan> plan(const Ledger& ledger, const Site& site, Resumption spec, Moment now);
OrRefusal<Plan> plan(const Ledger& ledger, const Site& site, Resizing spec, Moment now);
Plan plan(const Ledger& ledger, const Ending& spec);

}  // namespace bindd
