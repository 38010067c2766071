// Puts a decision into words. This code runs only when somebody asks for the words.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "agent/placement/place.h"

namespace bindd {

struct Holder {
  std::string name;  // "job 812", "reservation maint"
  CpuSet cpus;
  GpuSet gpus;
};

// Says what the request lacked, and who holds that or why it is withheld. `gpu_limit` may say why
// the scope has only some of the host's GPUs.
std::string refusal_reason(const Occupancy& occupancy, const Request& request, const Scope& scope,
                           const Decision& decision, std::span<const Holder> holders,
                           std::string_view gpu_limit = {});

struct ExplainedStage {
  std::string stage;  // "host", "filter", "sort", "window", ...
  std::string detail;
  std::optional<CpuSet> cpus;  // the CPUs that are still candidates after this stage
  std::vector<int> order;      // after a sort, the first CPU of each core
};
std::vector<ExplainedStage> explain(const Occupancy& occupancy, const Request& request,
                                    const Scope& scope);

}  // namespace bindd
