// Makes each call take effect once. It also tells whether an Acquire repeats or joins a binding, or
// asks for a new binding.
#pragma once

#include <string>

#include "agent/api/messages.h"
#include "agent/config/config.h"
#include "agent/service/call.h"
#include "agent/service/committer.h"

namespace bindd {

// The grant number in the receipt of a call that concerned no single holding.
inline constexpr GrantNumber kNoOneGrant = INT64_MAX;

// Adds the call's receipt to the plan, so that the journal gets both or neither.
Plan with_receipt(Plan planned, const CallContext& context, GrantNumber grant);
// Stores a receipt alone: the call needed no change, or a repeat must finish it after a crash.
void keep_receipt(Committer& committer, const CallContext& context, GrantNumber grant);
// The holding that an earlier copy of this call took effect on, or kNoGrant if the call is new.
// Fails if that holding has ended since.
Result<GrantNumber> find_repeated(const Ledger& ledger, const CallContext& context);

// An Acquire on its way to a grant.
struct Acquisition : CallContext {
  AcquireCall call;
  Anchor anchor;
  GrantNumber above = kNoGrant;  // the holding that the job would draw from

  // The job's id, or run-PID for a `run` that gave no id.
  std::string job() const {
    return call.job.empty() ? fmt::format("run-{}", caller.process->pid) : call.job;
  }
};

// The existing holding that answers the call, or kNoGrant if the call needs a new holding.
Result<GrantNumber> find_existing(const Ledger& ledger, const Config& config,
                                  const Acquisition& asked);

// The fields of `call` that differ from the binding that answers it, as "bamount=4,bunit=X".
std::string ignored_by(const Binding& binding, const AcquireCall& call);

}  // namespace bindd
