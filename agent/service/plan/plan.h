// Planning is pure: it reads the ledger and the site, and says what would change. Committer makes
// it so.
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
  // A process to bind. If that fails, so does the whole plan.
  std::optional<ProcessToBind> attachment;
};

// Its plan puts one binding. Where the site or the job prefers that to a refusal, it is unbound.
struct NewBinding {
  Binding draft;  // all but its grant number and its allocation
  CpuSet also_busy;
  bool would_wait = false;  // so a refusal should say whether that helps
  Reason reason = Reason::kWanted;
};

struct NewReservation {
  Reservation draft;
};

// These take the whole tree. The plan is empty if there is nothing to do.
struct Suspension {
  GrantNumber grant;
};

// Each binding gets its own CPUs if they are free, and is otherwise placed anew and moved.
struct Resumption {
  GrantNumber grant;
};

// It keeps what cannot move, its children's CPUs, and as many of its own as it can. The plan is
// empty where the site binds nothing and prefers that to a refusal.
struct Resizing {
  GrantNumber grant;
  Spec spec;
};

struct Ending {
  GrantNumber grant;  // of a binding or a reservation
  EndCause cause;
  uid_t released_by = 0;
  std::set<GrantNumber> with_processes;  // these linger, and so do their ancestors
};

OrRefusal<Plan> plan(const Ledger& ledger, const Site& site, NewBinding spec, Moment now);
OrRefusal<Plan> plan(const Ledger& ledger, const Site& site, NewReservation spec, Moment now);
OrRefusal<Plan> plan(const Ledger& ledger, const Site& site, Suspension spec, Moment now);
OrRefusal<Plan> plan(const Ledger& ledger, const Site& site, Resumption spec, Moment now);
OrRefusal<Plan> plan(const Ledger& ledger, const Site& site, Resizing spec, Moment now);
Plan plan(const Ledger& ledger, const Ending& spec);

}  // namespace bindd
