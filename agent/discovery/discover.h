// From hwloc to a Topology.
#pragma once

#include <memory>
#include <optional>
#include <string_view>

#include "agent/base/result.h"
#include "agent/model/topology.h"

namespace bindd {

// Discovers this host's online CPUs, whatever the caller's mask and cpuset. `only` narrows them.
Result<std::shared_ptr<const Topology>> discover_this_host(
    const std::optional<CpuSet>& only = std::nullopt);

// `source` is an hwloc XML file, a topology string, or "synthetic:" and an hwloc description.
// A file that is missing is kNotFound.
Result<Host> load_host(std::string_view source);

}  // namespace bindd
