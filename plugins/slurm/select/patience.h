// How long each job without a request still waits for an unsplit place. The wait counts from the
// moment when the job could first have started split.
#pragma once

#include <chrono>
#include <compare>
#include <cstdint>
#include <map>

#include "agent/base/time_text.h"

namespace bindd::slurm {

class Patience {
 public:
  using Time = std::chrono::system_clock::time_point;

  // The pending tasks of an array share one id, and a requeued job keeps its id.
  struct Waiter {
    std::uint32_t job = 0;
    std::uint32_t tasks_left = 0;
    std::uint32_t restarts = 0;

    auto operator<=>(const Waiter&) const = default;
  };

  explicit Patience(Milliseconds longest) : longest_(longest) {}

  bool allows_waiting() const { return longest_ > 0; }
  // Call this when the job could start split. Returns the time at which the job's wait ends.
  Time deadline(const Waiter& waiter, Time now);
  // Forgets the jobs for which `is_pending` is false, once there are many.
  template <typename Predicate>
  void tidy(Predicate is_pending) {
    if (deadlines_.size() < tidy_at_) return;
    std::erase_if(deadlines_, [&](const auto& entry) { return !is_pending(entry.first); });
    tidy_at_ = 2 * deadlines_.size() + kFew;
  }

 private:
  static constexpr size_t kFew = 1000;

  Milliseconds longest_;
  std::map<Waiter, Time> deadlines_;
  size_t tidy_at_ = kFew;
};

inline Patience::Time Patience::deadline(const Waiter& waiter, Time now) {
  return deadlines_.try_emplace(waiter, now + std::chrono::milliseconds(longest_)).first->second;
}

}  // namespace bindd::slurm
