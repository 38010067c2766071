// One try at a request under fixed terms. -bprefer and -bsoft make several tries.
#pragma once

#include <vector>

#include "agent/placement/view/view.h"

namespace bindd {

struct Terms {
  Strategy strategy = Strategy::kPack;
  char within = 0;
  bool window = false;
  // Slot i may have only the CPUs of zones[zone_of(i)]. Without zones, it may have any CPUs.
  std::vector<CpuSet> zones;
  std::vector<int> zone_order;
  std::vector<CpuSet> origins;  // the zones before -bsoft widened them; empty until then
  bool even = false;            // slots share GPUs, so equal shares matter more than whole domains

  int zone_of(size_t slot) const {
    return zones.empty() ? 0 : zone_order[slot % zone_order.size()];
  }
};

// The CPUs of each slot. The list stops before the first slot that does not fit.
std::vector<CpuSet> attempt(const View& view, const Terms& terms);

}  // namespace bindd
