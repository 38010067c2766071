// Linux lets only a thread itself set its memory policy. The policy survives fork and exec.
#pragma once

#include "agent/base/result.h"
#include "agent/model/cpu_set.h"
#include "agent/model/request.h"

namespace bindd {

// kPreferred prefers the first of `nodes`, kHbm all of them, kInterleave interleaves over them, and
// kLocal allows no others. kNone changes nothing, and neither does a kernel without NUMA.
Result<> set_own_memory_policy(MemoryMode mode, const CpuSet& nodes);

}  // namespace bindd
