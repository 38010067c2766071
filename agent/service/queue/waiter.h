// A call that waits, and a call that competes with the waiters.
#pragma once

#include <compare>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "agent/service/call.h"
#include "agent/service/plan/refusal.h"
#include "agent/service/queue/forecast.h"

namespace bindd {

inline constexpr std::string_view kStoppedReason = "the process that waits is stopped";

// Orders one user's waiters. The lower place goes first.
struct Place {
  int against_priority = 0;
  Milliseconds arrival = 0;  // on the clock that counts from boot
  uint64_t number = 0;       // counts up, since two calls may arrive in one tick of the clock

  auto operator<=>(const Place&) const = default;
};

// A call that is about to take resources.
struct Contender {
  GrantNumber above = kNoGrant;  // the holding that the call draws from
  uid_t owner = 0;
  bool privileged = false;
  std::optional<Place> place;  // nothing if the call does not wait
};

// An Acquire or a Resize that was refused for now.
struct Waiter : Contender {
  Waiter(const Contender& contender, const CallContext& context, std::optional<Milliseconds> limit)
      : Contender(contender),
        ticket(context.ticket),
        call(context.id),
        caller(context.caller.uid),
        process(context.caller.process),
        sent(context.arrival),
        timeout(limit) {}

  Ticket ticket;
  CallId call;
  uid_t caller;
  std::optional<ProcessId> process;
  Moment sent;  // `timeout` counts from here, as a repeated call brings only the time left
  std::optional<Milliseconds> timeout;
  JobKey job;
  std::string binding;  // as binding_word() gives it
  int slots = 1;
  GrantNumber resized = kNoGrant;  // the binding of a Resize
  Refusal refusal;                 // the latest
  // The binding that the call asks for under the site's present rules.
  std::function<OrRefusal<Binding>(Moment now)> draft;
  // Tries the call again. A Question sends the call to the verifier.
  std::function<OrRefusal<Response>(Moment now)> retry;

  // The queue maintains the remaining members.
  std::optional<Demand> demand;
  GrantNumber next_grant = kNoGrant;  // the ledger's next grant when the waiter came
  std::optional<Error> dismissal;     // the answer that the waiter is about to get
  std::optional<Milliseconds> alarm;
  bool is_outdated = false;      // the pool has changed since the waiter was last tried
  bool has_job_changed = false;  // so has the binding of a Resize, or a child of that binding
  bool is_stopped = false;
  bool needs_new_ruling = false;
};

}  // namespace bindd
