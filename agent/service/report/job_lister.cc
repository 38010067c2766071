#include "agent/service/report/job_lister.h"

#include <utility>

#include "agent/service/report/answers.h"

namespace bindd {

std::optional<HostReport::Jobs> JobLister::list(Moment now, const HasTime& has_time) {
  constexpr int kJobsBetweenLooksAtTheTime = 8;
  const Answers answers = Answers(ledger_, site_, now).without_topology();
  const Ledger::Bindings& bindings = ledger_.bindings();
  int listed = 0;
  for (auto next = bindings.upper_bound(last_listed()); next != bindings.end(); ++next) {
    if (++listed % kJobsBetweenLooksAtTheTime == 0 && !has_time()) return std::nullopt;
    jobs_.emplace_hint(jobs_.end(), next->first, answers.grant(next->first, tracker_));
  }
  for (const GrantNumber grant : std::exchange(outdated_, {})) {
    jobs_.erase(grant);
    if (ledger_.find(grant)) jobs_.emplace(grant, answers.grant(grant, tracker_));
  }
  return std::exchange(jobs_, {});
}

void JobLister::on_binding(const Event& event, const Binding& binding) {
  if (jobs_.empty()) return;
  for (const Holding* holding : changed_by(ledger_, event, binding)) {
    if (jobs_.contains(holding->grant)) outdated_.insert(holding->grant);
  }
}

void JobLister::on_site() {
  jobs_.clear();
  outdated_.clear();
}

}  // namespace bindd
