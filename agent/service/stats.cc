#include "agent/service/stats.h"

#include <algorithm>

namespace bindd {
namespace {

constexpr std::array<std::string_view, 6> kOutcomes = {"granted", "busy",   "never",
                                                       "invalid", "denied", "failed"};
constexpr std::array<std::string_view, 6> kStages = {"validation", "policy", "counters",
                                                     "filter",     "window", "scan"};

std::string_view outcome_of(ErrorKind kind) {
  switch (kind) {
    case ErrorKind::kBusy:
      return "busy";
    case ErrorKind::kNever:
      return "never";
    case ErrorKind::kInvalid:
    case ErrorKind::kNotFound:
      return "invalid";
    case ErrorKind::kDenied:
      return "denied";
    default:
      return "failed";
  }
}

json::object by_name(std::span<const std::string_view> names, std::span<const int64_t> counts) {
  json::object object;
  for (size_t i = 0; i < names.size(); ++i) object[names[i]] = counts[i];
  return object;
}

}  // namespace

void Stats::count_failure(const Error& error, Stage stage) {
  const std::string_view outcome = outcome_of(error.kind);
  ++outcomes_[std::find(kOutcomes.begin(), kOutcomes.end(), outcome) - kOutcomes.begin()];
  if (outcome != "failed") ++stages_[static_cast<size_t>(stage)];
}

void Stats::count_latency(int64_t microseconds) {
  const auto* end = std::lower_bound(kBucketEnds.begin(), kBucketEnds.end(), microseconds);
  ++buckets_[end - kBucketEnds.begin()];
  latency_sum_ += microseconds;
}

json::object Stats::to_json() const {
  json::array latency;
  int64_t count = 0;
  for (size_t i = 0; i < kBucketEnds.size(); ++i) {
    count += buckets_[i];
    latency.push_back(json::object{{"le_us", kBucketEnds[i]}, {"count", count}});
  }
  return {{"outcomes", by_name(kOutcomes, outcomes_)},
          {"stages", by_name(kStages, stages_)},
          {"latency", latency},
          {"latency_count", count + buckets_.back()},
          {"latency_sum_us", latency_sum_}};
}

}  // namespace bindd
