// Chooses a live job's CPUs at another size. The job's caches and memory are where it runs now, so
// it keeps as many CPUs as it can, and grows into the nearest units.
#pragma once

#include <vector>

#include "agent/placement/attempt.h"

namespace bindd {

struct ResizeChoice {
  CpuSet offered;  // the CPUs of the request's available units, including the job's own
  CpuSet own;
  CpuSet needed;              // the CPUs of the job's children, which are taken first
  std::vector<CpuSet> slots;  // the present slots; if empty, the slots are laid out anew
  Terms terms;                // Only `within` and the zones are read.
};

// The CPUs of each slot, or nothing if a slot does not fit. The amount must not be `all`.
std::vector<CpuSet> resize_slots(const Topology& topology, const Request& request,
                                 const ResizeChoice& choice);

}  // namespace bindd
