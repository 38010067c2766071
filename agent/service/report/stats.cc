#include "agent/service/report/stats.h"

#include <algorithm>
#include <span>

namespace bindd {
namespace {

AcquireOutcome outcome_of(ErrorKind kind) {
  switch (kind) {
    case ErrorKind::kBusy:
      return AcquireOutcome::kBusy;
    case ErrorKind::kNever:
      return AcquireOutcome::kNever;
    case ErrorKind::kInvalid:
    case ErrorKind::kNotFound:
      return AcquireOutcome::kInvalid;
    case ErrorKind::kDenied:
      return AcquireOutcome::kDenied;
    default:
      return AcquireOutcome::kFailed;
  }
}

Counts by_name(std::span<const std::string_view> names, std::span<const int64_t> counts) {
  Counts named;
  for (size_t i = 0; i < names.size(); ++i) named.emplace_back(names[i], counts[i]);
  return named;
}

}  // namespace

void Stats::on_binding(const Event& event, const Binding& /*binding*/) {
  if (event.kind == Event::Kind::kGranted)
    ++outcomes_[static_cast<size_t>(AcquireOutcome::kGranted)];
  if (event.is_ending()) ++releases_;
}

void Stats::on_reservation(const Event& event, const Reservation& /*reservation*/) {
  if (event.is_ending()) ++releases_;
}

void Stats::count(const Refusal& refusal) {
  const AcquireOutcome outcome = outcome_of(refusal.kind);
  ++outcomes_[static_cast<size_t>(outcome)];
  if (outcome != AcquireOutcome::kFailed) ++stages_[static_cast<size_t>(refusal.stage)];
}

void Stats::count_latency(int64_t microseconds) {
  ++buckets_[std::ranges::lower_bound(kBucketEnds, microseconds) - kBucketEnds.begin()];
  latency_sum_ += microseconds;
}

Statistics Stats::report() const {
  Statistics report{.outcomes = by_name(names_of(AcquireOutcome{}), outcomes_),
                    .stages = by_name(names_of(Stage{}), stages_),
                    .latency_sum_us = latency_sum_,
                    .releases = releases_,
                    .dropped_log_lines = dropped_log_lines_};
  for (size_t i = 0; i < kBucketEnds.size(); ++i) {
    report.latency_count += buckets_[i];
    report.latency.push_back({kBucketEnds[i], report.latency_count});
  }
  report.latency_count += buckets_.back();
  return report;
}

}  // namespace bindd
