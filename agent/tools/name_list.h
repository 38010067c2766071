// A flag whose value is a comma-separated choice of known names.
#pragma once

#include <set>
#include <span>
#include <string_view>

#include "agent/base/result.h"

namespace bindd::cli {

// The result refers to the elements of `known`.
Result<std::set<std::string_view>> parse_names(std::string_view list,
                                               std::span<const std::string_view> known);

}  // namespace bindd::cli
