// The clocks. Setting the date steps the wall clock, so order and age never depend on it.
#pragma once

#include <cstdlib>
#include <ctime>

#include "agent/base/time_text.h"

namespace bindd {

struct Moment {
  Milliseconds wall = 0;
  Milliseconds since_boot = 0;

  Moment operator+(Milliseconds time) const { return {wall + time, since_boot + time}; }
  Milliseconds operator-(Moment earlier) const { return since_boot - earlier.since_boot; }

  // The wall time of `other`, corrected for any step of the wall clock between the two moments.
  Milliseconds wall_at(Moment other) const {
    const Milliseconds projected = wall + (other - *this);
    // The two clocks are not read at the same instant, so a small difference is not a step.
    return std::abs(projected - other.wall) < 1000 ? other.wall : projected;
  }
};

// The monotonic clock, for a client's deadlines.
inline Milliseconds steady_now() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1000 + now.tv_nsec / 1'000'000;
}

}  // namespace bindd
