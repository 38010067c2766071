#include "agent/daemon/revision.h"

#include <algorithm>

#include "agent/service/report/answers.h"

namespace bindd {

uint64_t Revision::of(const Topic& topic) const {
  if (topic.kind == Topic::Kind::kHost) return number_;
  return std::max(of_all_, topic.kind == Topic::Kind::kFit ? of_fit_ : jobs_.at(topic.job).number);
}

void Revision::watch(const Topic& topic) {
  if (topic.kind == Topic::Kind::kJob) ++jobs_[topic.job].watchers;
}

void Revision::unwatch(const Topic& topic) {
  if (topic.kind == Topic::Kind::kJob && --jobs_.at(topic.job).watchers == 0)
    jobs_.erase(topic.job);
}

void Revision::on_binding(const Event& event, const Binding& binding) {
  ++number_;
  if (binding.parent == kNoGrant && event.kind != Event::Kind::kProcessesChanged) of_fit_ = number_;
  if (jobs_.empty()) return;
  for (const Holding* holding : changed_by(ledger_, event, binding)) {
    if (const auto job = jobs_.find(holding->key.id); job != jobs_.end())
      job->second.number = number_;
  }
}

}  // namespace bindd
