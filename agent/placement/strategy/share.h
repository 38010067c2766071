// -bamount all: every available unit goes to one of the slots.
#pragma once

#include <vector>

#include "agent/placement/attempt.h"

namespace bindd {

// The CPUs of each slot, or nothing if a slot would get no unit.
std::vector<CpuSet> share_out(const View& view, const Terms& terms);

// The zones that have fewer units than slots.
std::vector<int> crowded_zones(const View& view, const Terms& terms);

}  // namespace bindd
