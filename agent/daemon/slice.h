// How long work for waiters and watchers may go on before the callers get a turn. It counts CPU
// time, so that as much gets done on a loaded host.
#pragma once

#include <cstdint>
#include <ctime>
#include <optional>

namespace bindd {

class Slice {
 public:
  // Whether there is time for more. It starts with the first question, so it is free without work.
  bool operator()() {
    constexpr int64_t kNanoseconds = 1'000'000;
    timespec used{};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    const int64_t now = used.tv_sec * 1'000'000'000 + used.tv_nsec;
    if (!end_) end_ = now + kNanoseconds;
    return now < *end_;
  }

 private:
  std::optional<int64_t> end_;
};

}  // namespace bindd
