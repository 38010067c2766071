// Filters: the host's string, with the units to avoid in lowercase.
#pragma once

#include <string>
#include <string_view>

#include "agent/placement/bitmap.h"

namespace bindd {

// Adds the threads that `filter` masks. Returns false if the filter's letters are not this host's.
bool apply_filter(const Topology& topology, std::string_view filter, Bitmap& masked);

// Says why apply_filter() refused the filter.
std::string filter_mismatch(const Topology& topology, std::string_view filter);

}  // namespace bindd
