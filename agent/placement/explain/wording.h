// Names for units, GPUs and windows in refusals and explanations.
#pragma once

#include <string>
#include <string_view>

#include "agent/placement/view/view.h"

namespace bindd {

// "L3 cache"
std::string_view level_name(Level level);
// Counts in the request's unit: "1 core", "2 free L3 caches".
std::string count_units(const Topology& topology, const Request& request, int64_t count,
                        std::string_view adjective = "");
// "gpu:0" or "gpu:0-3,6".
std::string name_gpus(const GpuSet& gpus);
// "-bstart X -bstop x"
std::string window_options(const Request& request);

}  // namespace bindd
