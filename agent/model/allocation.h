// What a request is given.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "agent/model/cpu_set.h"

namespace bindd {

// GPUs by Device::id(). Unlike a GPU's number, its id survives the loss of another GPU.
using GpuIds = std::vector<std::string>;

// ledger/resources/resource.h has the arithmetic for every member but `mems`.
struct Resources {
  CpuSet cpus;
  CpuSet mems;  // the NUMA nodes that follow from the CPUs
  GpuIds gpus;
  int64_t memory = 0;  // in bytes

  bool operator==(const Resources&) const = default;
};

struct Allocation : Resources {
  std::vector<Resources> slots;      // a single entry if all slots share the whole allocation
  std::vector<std::string> relaxed;  // what -bsoft dropped

  bool operator==(const Allocation&) const = default;
};

}  // namespace bindd
