// What a container's configuration asks of bindd, and what a grant changes in that configuration.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "agent/api/answers.h"
#include "agent/config/config.h"
#include "agent/oci/json_edit.h"

namespace bindd::oci {

struct Wish {
  enum class Kind {
    kRequest,   // io.bindd.request
    kJoin,      // io.bindd.job
    kCpuQuota,  // --cpus under bind_cpus, which must never keep the container from running
  };

  Kind kind = Kind::kRequest;
  std::string job;
  PartialRequest request;
  CpuSet cpuset;  // --cpuset-cpus, or empty
};

// Returns nothing for a container that bindd leaves alone.
Result<std::optional<Wish>> read_wish(const JsonDocument& config, const std::string& id,
                                      const ContainerConfig& site);

// Writes the job's variables. `path` leads to a process's list of variables.
void write_variables(const Grant& grant, std::string_view path, JsonDocument& document);
// Only root's containers can have a cpuset.
void write_cpuset(const Grant& grant, JsonDocument& config);
// The agent limits memory only in cgroups of its own. A lower limit of the engine's stays.
void write_memory_limit(const Grant& grant, JsonDocument& config);
// Takes the container out of the units that the fence covers.
void leave_fence(JsonDocument& config);

}  // namespace bindd::oci
