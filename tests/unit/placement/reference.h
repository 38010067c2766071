// The rules of placement, written as plainly as possible and with no thought for speed: a tree of
// sets, a window found by reading the string, and a tight strategy that tries every subset.
#pragma once

#include "agent/placement/place.h"

namespace bindd::reference {

struct Situation {
  const Topology& topology;
  CpuSet held;
  CpuSet withheld;
  std::string site_filter;
  std::optional<CpuSet> pool;
};

// Sets `outcome`, `cpus`, `slots` and `relaxed`. Devices are named by their first name.
Decision place(const Situation& situation, const Request& request);

}  // namespace bindd::reference
