#pragma once

#include <cstdint>

namespace bindd {

// Divides, and rounds up.
constexpr int64_t divide_up(int64_t total, int64_t among) { return (total + among - 1) / among; }

}  // namespace bindd
