// -bsort: siblings in the order of their busy threads.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "agent/placement/bitmap.h"

namespace bindd {

// The same tree with its subtrees moved. Each domain keeps the positions of its own threads.
std::vector<Domain> sort_domains(std::span<const Domain> domains, std::string_view letters,
                                 const Bitmap& busy);

}  // namespace bindd
