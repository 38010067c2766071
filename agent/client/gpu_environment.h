// Which GPUs a process can see, and the variables that show it the GPUs of its grant.
#pragma once

#include <optional>
#include <span>

#include "agent/api/answers.h"
#include "agent/gpus/runtime.h"

namespace bindd {

struct GpusInSight {
  GpuSet reachable;  // A container or a scheduler's device cgroup hides the other GPUs.
  // The GPUs that an inherited variable names, in its order, and the variable's number of entries.
  std::optional<std::vector<int>> visible;
  int entries = 0;
  int per_device = 1;  // how many GPUs a program takes for one device
};

// `devices` lists the host's devices.
GpusInSight gpus_in_sight(std::span<const DeviceInfo> devices, const GpuSurroundings& surroundings);

enum class GpusShown {
  kOwn,
  kByRank,     // one GPU of each slot, so that device K belongs to slot K, and then the other GPUs
  kInherited,  // the variables stay as they are
};

// A grant that holds no GPU is shown the GPUs that no other job holds. No variable changes if the
// grant holds a GPU that the process cannot open.
GpuVariables gpu_variables(const Grant& grant, std::optional<int> slot,
                           const GpuSurroundings& surroundings, GpusShown shown = GpusShown::kOwn);

}  // namespace bindd
