// Counts of what became of Acquire calls.
#pragma once

#include <array>
#include <cstdint>

#include "agent/api/json.h"
#include "agent/base/result.h"

namespace bindd {

// Where a request was turned away.
enum class Stage { kValidation, kPolicy, kCounters, kFilter, kWindow, kScan };

class Stats {
 public:
  void count_grant() { ++outcomes_[0]; }
  void count_failure(const Error& error, Stage stage);
  void count_latency(int64_t microseconds);

  json::object to_json() const;

 private:
  static constexpr std::array<int64_t, 13> kBucketEnds = {
      10, 25, 50, 100, 250, 500, 1'000, 2'500, 5'000, 10'000, 25'000, 100'000, 1'000'000};

  std::array<int64_t, 6> outcomes_{};
  std::array<int64_t, 6> stages_{};
  std::array<int64_t, kBucketEnds.size() + 1> buckets_{};
  int64_t latency_sum_ = 0;
};

}  // namespace bindd
