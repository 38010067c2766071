// Which GPUs the processes of a binding may open.
#pragma once

#include <optional>

#include "agent/ledger/ledger.h"
#include "agent/service/site.h"

namespace bindd {

// Whether a scheduler made the binding or one of its ancestors. The scheduler's variable counts the
// GPUs that the scheduler left open, so the agent must not hide any more of them.
bool is_under_scheduler(const Ledger& ledger, const Binding& binding);

// The binding itself if it holds GPUs, or else its nearest ancestor that does. Null if none does.
const Binding* nearest_gpu_holder(const Ledger& ledger, const Binding& binding);

// The GPUs that the binding would be denied if it started now. Returns nothing if the binding is
// not to be confined.
std::optional<GpuIds> gpus_to_deny(const Ledger& ledger, const Site& site, const Binding& binding);

GpuEnforcement gpu_enforcement_of(const Ledger& ledger, const Binding& binding);

// The GPUs that only root and their holders may open. There are none unless `gpu_fence` is on.
GpuSet fenced_gpus(const Site& site);

}  // namespace bindd
