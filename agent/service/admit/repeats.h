// Giving each call its effect once, and telling an Acquire that repeats or joins a binding from one
// that asks for another.
#pragma once

#include <string>

#include "agent/api/messages.h"
#include "agent/config/config.h"
#include "agent/service/call.h"
#include "agent/service/committer.h"

namespace bindd {

// For the receipt of a call that concerned no one holding.
inline constexpr GrantNumber kNoOneGrant = INT64_MAX;

// Adds the call's receipt to the plan, so that the journal gets both or neither.
Plan with_receipt(Plan planned, const CallContext& context, GrantNumber grant);
// For a call that needed no change, or whose change a repeat must finish after a crash.
void keep_receipt(Committer& committer, const CallContext& context, GrantNumber grant);
// The holding that this very call has taken effect on, or kNoGrant if the call is new. It is an
// error if the holding has ended since.
Result<GrantNumber> find_repeated(const Ledger& ledger, const CallContext& context);

// An Acquire on its way to a grant.
struct Acquisition : CallContext {
  AcquireCall call;
  Anchor anchor;
  GrantNumber above = kNoGrant;  // the holding that it would draw from

  // Its id, or run-PID for a `run` that gave none.
  std::string job() const {
    return call.job.empty() ? fmt::format("run-{}", caller.process->pid) : call.job;
  }
};

// The holding that answers the call as it is, or kNoGrant if the call needs a new one.
Result<GrantNumber> find_existing(const Ledger& ledger, const Config& config,
                                  const Acquisition& asked);

// What `call` asks for and the binding that answers it lacks, as "bamount=4,bunit=X".
std::string ignored_by(const Binding& binding, const AcquireCall& call);

}  // namespace bindd
