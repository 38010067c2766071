// Counts of what became of Acquire calls.
#pragma once

#include <array>
#include <cstdint>

#include "agent/api/answers.h"
#include "agent/service/events.h"

namespace bindd {

enum class AcquireOutcome { kGranted, kBusy, kNever, kInvalid, kDenied, kFailed };
constexpr auto names_of(AcquireOutcome) {
  return std::to_array<std::string_view>(
      {"granted", "busy", "never", "invalid", "denied", "failed"});
}

class Stats final : public Subscriber {
 public:
  void on_binding(const Event& event, const Binding& binding) override;
  void on_reservation(const Event& event, const Reservation& reservation) override;
  void on_refusal(const JobKey& /*job*/, uid_t /*owner*/, const Refusal& refusal) override {
    count(refusal);
  }

  // Counts a refusal, even of a call that is too malformed to name a job.
  void count(const Refusal& refusal);
  void count_latency(int64_t microseconds);
  void count_dropped_log_line() { ++dropped_log_lines_; }

  Statistics report() const;

 private:
  static constexpr std::array<int64_t, 13> kBucketEnds = {
      10, 25, 50, 100, 250, 500, 1'000, 2'500, 5'000, 10'000, 25'000, 100'000, 1'000'000};

  std::array<int64_t, names_of(AcquireOutcome{}).size()> outcomes_{};
  std::array<int64_t, names_of(Stage{}).size()> stages_{};
  std::array<int64_t, kBucketEnds.size() + 1> buckets_{};
  int64_t latency_sum_ = 0;
  int64_t releases_ = 0;
  int64_t dropped_log_lines_ = 0;
};

}  // namespace bindd
