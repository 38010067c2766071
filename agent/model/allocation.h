// What a request is given.
#pragma once

#include <string>
#include <vector>

#include "agent/model/cpu_set.h"

namespace bindd {

struct Resources {
  CpuSet cpus;
  CpuSet mems;  // NUMA nodes

  bool operator==(const Resources&) const = default;
};

struct Allocation : Resources {
  std::vector<Resources> slots;      // one entry where all slots share the whole
  std::vector<std::string> relaxed;  // what -bsoft dropped

  bool operator==(const Allocation&) const = default;
};

}  // namespace bindd
