// Who may do what. Each check is pure, and fails as kDenied unless it says otherwise.
#pragma once

#include "agent/api/messages.h"
#include "agent/config/config.h"
#include "agent/ledger/ledger.h"
#include "agent/service/call.h"

namespace bindd {

// The caller wants to join a holding, attach to it, or make children of it.
Result<> check_may_use(const Ledger& ledger, const Caller& caller, GrantNumber grant);
// The caller wants to release, suspend, resume or repair a holding.
Result<> check_may_manage(const Ledger& ledger, const Caller& caller, GrantNumber grant);
// The caller wants to bind a process that now runs in the binding `around`, if in any.
Result<> check_may_attach(const Ledger& ledger, const Caller& caller, GrantNumber grant,
                          const ProcessId& process, GrantNumber around);
// The caller wants more of the agent's memory, for a new binding or a larger binding.
Result<> check_may_grow(const Ledger& ledger, const Caller& caller);
// The caller wants a binding that draws from `above`, or from the host if that is kNoGrant.
Result<> check_may_acquire(const Ledger& ledger, const Config& config, const Caller& caller,
                           const AcquireCall& call, GrantNumber above);
// The caller wants to move other users' processes, if the draft asks for a shield.
Result<> check_may_shield(const Config& config, const Caller& caller, const Binding& draft);

}  // namespace bindd
