// Plans the binding of a process to a job, for `run` and for Attach.
#pragma once

#include "agent/service/call.h"
#include "agent/service/committer.h"

namespace bindd {

// The binding that the process runs in, or kNoGrant.
GrantNumber binding_around(const Ledger& ledger, ProcessTracker& tracker, const ProcessId& process);

// Fails unless `grant` is a binding that the caller may use.
Result<const Binding*> binding_to_join(const Ledger& ledger, const Caller& caller,
                                       GrantNumber grant);

// Adds the attachment to `planned`, if the caller may make it. The binding may be in the plan and
// not yet in the ledger.
Result<> add_attachment(Plan& planned, const Ledger& ledger, Backends backends,
                        const Caller& caller, const Binding& binding, ProcessToBind attachment,
                        std::optional<int> slot);

// Takes the process that bound itself back to its old mask, cgroup and binding.
Result<> return_to_origin(Committer& committer, Backends backends, const Binding& binding);

// Returns kInvalid for a slot that the holding lacks.
Result<const Resources*> resources_of_slot(const Holding& holding, std::optional<int> slot);

}  // namespace bindd
