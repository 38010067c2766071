// The fence keeps system services, logins and containers on the reserved CPUs, by drop-ins below
// /run/systemd/system. It needs systemd and cgroup v2. Schedulers' daemons, their jobs and the
// agent's are exempt. Both calls block for a daemon-reload, but only if something changes.
#pragma once

#include "agent/base/result.h"
#include "agent/model/cpu_set.h"

namespace bindd {

// `all` is every CPU of the host, online or not.
Result<> set_fence(const CpuSet& reserved, const CpuSet& all);
// Does nothing unless a fence is in place.
Result<> clear_fence(const CpuSet& all);

}  // namespace bindd
