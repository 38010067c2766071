// Paces attempts with growing pauses, until a time on the monotonic clock.
#pragma once

#include <algorithm>
#include <ctime>

#include "agent/base/clock.h"

namespace bindd {

class Backoff {
 public:
  explicit Backoff(Milliseconds until) : until_(until) {}

  // The result is never 0, which would leave the last attempt no time at all.
  Milliseconds left() const { return std::max<Milliseconds>(until_ - steady_now(), 1); }

  void extend(Milliseconds time) { until_ += time; }

  // Sleeps before the next attempt. Returns false if there is no time for that attempt.
  bool pause() {
    if (left() <= pause_) return false;
    const timespec length{0, pause_ * 1'000'000};
    nanosleep(&length, nullptr);
    pause_ = std::min(pause_ + 1 + pause_ / 4, kLongestPause);
    return true;
  }

 private:
  static constexpr Milliseconds kLongestPause = 100;

  Milliseconds until_;
  Milliseconds pause_ = 1;
};

}  // namespace bindd
