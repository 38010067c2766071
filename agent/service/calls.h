// What the service is told: who calls, when, and for what.
#pragma once

#include <sys/types.h>

#include <functional>
#include <optional>
#include <string>

#include "agent/api/messages.h"
#include "agent/ledger/binding.h"

namespace bindd {

struct Now {
  Milliseconds wall = 0;        // for reservations and walltimes
  Milliseconds since_boot = 0;  // for timeouts, which setting the date must not disturb
};

enum class Severity { kInfo, kWarning };
using Log = std::function<void(Severity, const std::string&)>;

// From the peer's credentials, never from its message.
struct Caller {
  uid_t uid = 0;
  bool privileged = true;
  std::optional<ProcessId> process;  // nothing if it is gone, or in another pid namespace
  std::optional<CpuSet> cpus;        // its mask, if the agent is the user's own and has more
};

// What the site's verifier said: its output, or why there is none.
using Verdict = Result<std::string>;

// The part that Acquire, Place and Reserve share.
struct RequestCall {
  Caller caller;
  JobName job;
  std::optional<uid_t> owner;
  Ask ask;
  std::string gpus;
  std::string reservation;
  std::optional<Verdict> verdict;
};

struct AcquireOrder : RequestCall {
  int64_t attempt = 0;
  std::optional<Milliseconds> ttl;
  Anchor anchor;
  bool wait = false;
  std::optional<Milliseconds> timeout;
  bool run = false;
  std::optional<int> slot;
};

struct PlaceOrder : RequestCall {
  CpuSet busy;
  bool explain = false;
};

struct ReserveOrder : RequestCall {
  Reservation period;
};

struct AttachOrder {
  JobName job;
  int pid = 0;
  std::optional<int> slot;
  bool in_place = false;
  bool mask_only = false;
  std::string cgroup;
};

}  // namespace bindd
