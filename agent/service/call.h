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

// Who calls: from the peer's credentials and from the kernel, never from its message.
struct Caller {
  uid_t uid = 0;
  bool privileged = true;
  std::optional<ProcessId> process;  // nothing if it is gone, or in another pid namespace
  std::optional<CpuSet> cpus;        // all that a top-level binding of it may have
  GrantNumber runs_in = kNoGrant;    // the innermost binding, for calls that may nest in it
};

// All that is known of a call but its message.
struct CallContext {
  Ticket ticket = 0;
  Caller caller;
  CallId id = 0;
  Moment arrival;  // when it was first made, as it is made again with a ruling
  std::optional<Ruling> ruling;
};

// The call waits, and Service::advance() will give its answer.
struct Queued {
  std::optional<ProcessId> anchor;  // if it ends, the transport calls Service::turn_away()
};

// The answer is the next that Service::report() gives.
struct Reported {
  bool brief = false;
};

// Work that can be long asks this between its steps, and stops if others should have a turn.
using HasTime = std::function<bool()>;
// Whether a waiter's client is gone, even if its cancellation has yet to come.
using HasLeft = std::function<bool(Ticket)>;

// The answer takes long to find. The transport calls `go_on` until it gives a reply.
struct Unfinished {
  std::function<std::optional<Reply>(const HasTime&)> go_on;
};

// A Question goes to the site's verifier; then the call is made again, with the ruling.
using Response = std::variant<Reply, Queued, Reported, Unfinished, Question>;

// For a call that was queued. No reply means that it is to be made again, without its ruling.
struct LateAnswer {
  Ticket ticket = 0;
  std::optional<Reply> reply;
};

}  // namespace bindd
