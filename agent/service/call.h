// What goes between the service and its transport.
#pragma once

#include <functional>
#include <optional>
#include <variant>

#include "agent/api/varlink.h"
#include "agent/ledger/holding.h"
#include "agent/model/process_id.h"
#include "agent/service/admit/ruling.h"

namespace bindd {

// The transport's name for a call that is answered later.
using Ticket = uint64_t;

// Who makes a call. These facts come from the kernel, never from the caller's message.
struct Caller {
  uid_t uid = 0;
  bool privileged = true;
  std::optional<ProcessId> process;  // nothing if the process is gone, or in another pid namespace
  std::optional<CpuSet> cpus;        // the only CPUs that the caller's top-level bindings may have
  GrantNumber runs_in = kNoGrant;  // the caller's innermost binding, for calls that may nest in it
};

// Everything that is known of a call, apart from its message.
struct CallContext {
  Ticket ticket = 0;
  Caller caller;
  CallId id = 0;
  Moment arrival;  // the first arrival, even when the call is made again with a ruling
  std::optional<Ruling> ruling;
};

// The call waits, and Service::advance() will give its answer.
struct Queued {
  std::optional<ProcessId> anchor;  // If it ends, the transport calls Service::turn_away().
};

// The answer is the next report that Service::report() gives.
struct Reported {
  bool brief = false;
};

// Long work calls this between its steps, and stops when other work should have a turn.
using HasTime = std::function<bool()>;
// Whether a waiter's client is gone, even if its cancellation has yet to come.
using HasLeft = std::function<bool(Ticket)>;

// The answer takes long to find. The transport calls `go_on` until it gives a reply.
struct Unfinished {
  std::function<std::optional<Reply>(const HasTime&)> go_on;
};

// The call needs a job on which a walk is paused. The transport makes it again after that walk.
struct Postponed {};

// A Question goes to the site's verifier; then the call is made again, with the ruling.
using Response = std::variant<Reply, Queued, Reported, Unfinished, Postponed, Question>;

// The answer to a queued call. Without a reply, the call is made again, without its old ruling.
struct LateAnswer {
  Ticket ticket = 0;
  std::optional<Reply> reply;
};

}  // namespace bindd
