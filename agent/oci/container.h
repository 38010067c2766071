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

// Nothing for a container that passes through.
Result<std::optional<Wish>> read_wish(const JsonDocument& config, const std::string& id,
                                      const ContainerConfig& site);

// The job's variables. `path` leads to a process's list of variables.
void write_variables(const Grant& grant, std::string_view path, JsonDocument& document);
// The cpuset, which only root's containers can have.
void write_cpuset(const Grant& grant, JsonDocument& config);
// Takes the container out of the units that the fence covers.
void leave_fence(JsonDocument& config);

}  // namespace bindd::oci
