// The clock for a client's deadlines, which setting the date does not disturb.
#pragma once

#include <ctime>

#include "agent/base/time_text.h"

namespace bindd {

inline Milliseconds steady_now() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1000 + now.tv_nsec / 1'000'000;
}

}  // namespace bindd
