// The variable by which a GPU vendor's runtime is told its devices. It numbers only those that the
// process can open, and a scheduler's device cgroup hides the others.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "agent/api/answers.h"
#include "agent/client/job_environment.h"

namespace bindd {

// What a process knows of GPUs. The default knows nothing, and takes every GPU to be open to it.
struct GpuSurroundings {
  std::function<std::optional<std::string>(const char* name)> variable = [](const char*) {
    return std::optional<std::string>();
  };
  std::optional<std::string> root;  // of /proc, /sys and /dev

  static GpuSurroundings of_this_process();
  bool has_visibility_variable() const;
};

struct GpusInSight {
  GpuSet reachable;
  // What an inherited variable names, in its order.
  std::optional<std::vector<int>> visible;
};

// `devices` are the host's.
GpusInSight gpus_in_sight(std::span<const DeviceInfo> devices, const GpuSurroundings& surroundings);

// Unset the one, then set the other.
struct GpuVariables {
  std::vector<std::string> unset;
  Variables set;
};

// kAllSlots: each slot's first GPU, so that device K is slot K's, and then the rest.
enum class GpusShown { kOwn, kAllSlots };

// For a grant with its detail. Nothing changes where it holds no GPUs, or one that is out of reach.
GpuVariables gpu_variables(const Grant& grant, std::optional<int> slot,
                           const GpuSurroundings& surroundings, GpusShown shown = GpusShown::kOwn);

}  // namespace bindd
