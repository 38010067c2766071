// A decision in words. Nothing here runs unless somebody asks.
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

// What was missing, and who holds it or why it is withheld.
std::string refusal_reason(const Occupancy& occupancy, const Request& request, const Scope& scope,
                           const Decision& decision, std::span<const Holder> holders);

struct ExplainedStage {
  std::string stage;  // "host", "filter", "sort", "window", ...
  std::string detail;
  std::optional<CpuSet> cpus;  // those that are still in question after it
  std::vector<int> order;      // after a sort, the first CPU of each core
};
std::vector<ExplainedStage> explain(const Occupancy& occupancy, const Request& request,
                                    const Scope& scope);

}  // namespace bindd
