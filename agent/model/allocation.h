// What a request is given.
#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "agent/model/cpu_set.h"

namespace bindd {

// GPUs by Device::id(), which outlasts a restart that finds one fewer.
using GpuIds = std::vector<std::string>;

inline GpuIds in_common(GpuIds some, const GpuIds& others) {
  std::erase_if(some, [&](const std::string& id) { return std::ranges::count(others, id) == 0; });
  return some;
}

struct Resources {
  CpuSet cpus;
  CpuSet mems;  // NUMA nodes
  GpuIds gpus;

  bool operator==(const Resources&) const = default;
};

struct Allocation : Resources {
  std::vector<Resources> slots;      // one entry where all slots share the whole
  std::vector<std::string> relaxed;  // what -bsoft dropped

  bool operator==(const Allocation&) const = default;
};

}  // namespace bindd
