// A live job's CPUs at another size. Its caches and its memory are where it runs, so it keeps what
// it can, and grows into the nearest units.
#pragma once

#include <vector>

#include "agent/placement/attempt.h"

namespace bindd {

struct ResizeChoice {
  CpuSet offered;  // what the request's available units would grant, the job's own among them
  CpuSet own;
  CpuSet needed;              // by its children; these are taken first
  std::vector<CpuSet> slots;  // as they are now; without them, the slots are laid out anew
  Terms terms;                // of which `within` and the zones count
};

// The CPUs of each slot, or nothing if one does not fit. The amount must be a number.
std::vector<CpuSet> resize_slots(const Topology& topology, const Request& request,
                                 const ResizeChoice& choice);

}  // namespace bindd
