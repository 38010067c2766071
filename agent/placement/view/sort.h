// -bsort: orders sibling domains by their busy threads.
#pragma once

#include <memory>
#include <span>
#include <string_view>

#include "agent/placement/bitmap.h"

namespace bindd {

using SortedDomains = std::unique_ptr<Domain[]>;

// The same tree with its subtrees moved. Each domain keeps the positions of its own threads.
SortedDomains sort_domains(std::span<const Domain> domains, std::string_view letters,
                           const Bitmap& busy);

}  // namespace bindd
