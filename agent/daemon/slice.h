// How long work for waiters and watchers may go on before the callers get a turn. It counts CPU
// time, so that as much gets done on a loaded host.
#pragma once

#include <chrono>
#include <ctime>

namespace bindd {

class Slice {
 public:
  explicit Slice(std::chrono::nanoseconds length) : length_(length) {}

  // Whether there is time for more. It starts with the first question, so it is free without work.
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
