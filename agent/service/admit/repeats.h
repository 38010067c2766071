// Telling an Acquire that repeats or joins a binding from one that asks for another.
#pragma once

#include "agent/api/messages.h"
#include "agent/config/config.h"
#include "agent/service/queue/wait_queue.h"

namespace bindd {

// The holding that answers the call as it is, or kNoGrant if the call needs a new one.
Result<GrantNumber> find_existing(const Ledger& ledger, const Config& config, const Waiter& waiter);

// What `call` asks for and the binding that answers it lacks, as "bamount=4,bunit=X".
std::string ignored_by(const Binding& binding, const AcquireCall& call);

}  // namespace bindd
