// Who may do what. Each check is pure, and fails as kDenied unless it says otherwise.
#pragma once

#include "agent/api/messages.h"
#include "agent/config/config.h"
#include "agent/ledger/ledger.h"
#include "agent/service/call.h"

namespace bindd {

// Joining a holding, attaching to it, and making children of it.
Result<> check_may_use(const Ledger& ledger, const Caller& caller, GrantNumber grant);
// Releasing, suspending, resuming and repairing it.
Result<> check_may_manage(const Ledger& ledger, const Caller& caller, GrantNumber grant);
// Binding a process that now runs in the binding `around`, if any.
Result<> check_may_attach(const Ledger& ledger, const Caller& caller, GrantNumber grant,
                          const ProcessId& process, GrantNumber around);
// Taking more of the agent's memory, with a new binding or a larger one.
Result<> check_may_grow(const Ledger& ledger, const Caller& caller);
// Making a binding that draws from `above`, or else from the host.
Result<> check_may_acquire(const Ledger& ledger, const Config& config, const Caller& caller,
                           const AcquireCall& call, GrantNumber above);

}  // namespace bindd
