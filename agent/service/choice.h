// Gives a binding its CPUs: by placement, by a scheduler's choice, or by a scheduler's count.
#pragma once

#include "agent/service/arena.h"
#include "agent/service/stats.h"

namespace bindd {

// Sets `cpus`, `slots` and `relaxed` from `request` and `ask`. A refusal sets `stage` instead.
Result<> choose_cpus(const Arena& arena, const Config& config, Binding& binding, Stage& stage);

}  // namespace bindd
