// From hwloc to a Topology.
#pragma once

#include <memory>
#include <string_view>

#include "agent/model/result.h"
#include "agent/model/topology.h"

namespace bindd {

// This host's online CPUs, whatever the caller's own mask and cpuset.
Result<std::shared_ptr<const Topology>> discover_this_host();

// An hwloc XML file, a topology string, or "synthetic:" and an hwloc synthetic description.
// A file that is missing is kNotFound.
Result<Host> load_host(std::string_view source);

}  // namespace bindd
