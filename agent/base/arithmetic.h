#pragma once

#include <cstdint>

namespace bindd {

// The largest share when `total` is dealt evenly among that many.
constexpr int64_t divide_up(int64_t total, int64_t among) { return (total + among - 1) / among; }

}  // namespace bindd
