// Limits how long the work for waiters and watchers may run before callers get a turn. A slice
// counts CPU time, so that it gets as much done on a loaded host.
#pragma once

#include <chrono>
#include <ctime>

namespace bindd {

class Slice {
 public:
  explicit Slice(std::chrono::nanoseconds length) : length_(length) {}

  // Whether there is time for more work. The first call starts the slice, so idleness is free.
  bool operator()() { return !is_overdue_by({}); }
  bool is_overdue_by(std::chrono::nanoseconds excess) {
    timespec used{};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    const auto now = std::chrono::seconds(used.tv_sec) + std::chrono::nanoseconds(used.tv_nsec);
    if (end_.count() == 0) end_ = now + length_;
    return now >= end_ + excess;
  }

 private:
  std::chrono::nanoseconds length_;
  std::chrono::nanoseconds end_{0};
};

}  // namespace bindd
