// Turns a call into a draft: the binding that the call asks for, still without CPUs. Acquire and
// Place share this code, so that Place says exactly what Acquire would do.
#pragma once

#include <optional>

#include "agent/api/messages.h"
#include "agent/ledger/ledger.h"
#include "agent/service/admit/ruling.h"
#include "agent/service/call.h"
#include "agent/service/plan/refusal.h"
#include "agent/service/site.h"

namespace bindd {

Ask ask_of(const AcquireCall& call, const Config& config);
// The Acquire that a Place asks about.
AcquireCall acquire_of(const PlaceCall& call);

// Gives -cores share to a job that asks for GPUs and names no CPUs. Call this only if the job has
// GPUs to draw on. A scheduler's count or choice of CPUs is left alone.
void share_cores_with_gpus(Spec& spec);

// The holding that the call names or that the caller runs in. kNoGrant stands for the host.
Result<GrantNumber> find_parent(const Ledger& ledger, const Caller& caller,
                                const AcquireCall& call);

// Applies site policy, with the verifier's ruling if the site has one.
OrRefusal<Binding> draft_binding(const Ledger& ledger, const Site& site, const Caller& caller,
                                 const AcquireCall& call, GrantNumber above,
                                 const std::optional<Ruling>& ruling, Moment now);

}  // namespace bindd
