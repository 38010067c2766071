// Who calls: from the peer's credentials and from the kernel, never from its message.
#pragma once

#include <sys/types.h>

#include <optional>

#include "agent/ledger/holding.h"
#include "agent/model/process_id.h"

namespace bindd {

struct Caller {
  uid_t uid = 0;
  bool privileged = true;
  std::optional<ProcessId> process;  // nothing if it is gone, or in another pid namespace
  std::optional<CpuSet> cpus;        // all that a top-level binding of it may have
  GrantNumber runs_in = kNoGrant;    // the innermost binding, for calls that may nest in it
};

}  // namespace bindd
