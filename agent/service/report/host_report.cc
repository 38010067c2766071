#include "agent/service/report/host_report.h"

#include <utility>

#include "agent/api/encode.h"
#include "agent/service/report/answers.h"

namespace bindd {

HostReport::Job::Job(const Grant& grant) : cpus(grant.cpus) {
  Encoder(text).write_up_to("topology", grant);
  text.shrink_to_fit();
}

HostReport::HostReport(Site site, HostStatus status, Jobs jobs)
    : site_(std::move(site)), waiters_(std::move(status.waiters)), jobs_(std::move(jobs)) {
  Encoder out(text_ = "{");
  HostStatus::fields(status, [&](const Field& field, const auto& member) {
    if (field.name != "waiters" && field.name != "jobs") out(field, member);
  });
  bytes_ = text_.size();
  for (const WaiterInfo& waiter : waiters_) bytes_ += sizeof waiter + waiter.binding.size();
  for (const auto& [grant, job] : jobs_) bytes_ += sizeof job + job.text.size();
}

bool HostReport::Reader::read(std::string& out) {
  constexpr size_t kBytesOfOneRead = 16'384;
  const std::vector<WaiterInfo>& waiters = report_->waiters_;
  if (!std::exchange(has_begun_, true)) out += report_->text_ + R"("waiters":[)";
  const size_t enough = out.size() + kBytesOfOneRead;
  for (; next_waiter_ <= waiters.size(); ++next_waiter_) {
    if (out.size() >= enough) return false;
    if (next_waiter_ == waiters.size()) {
      out += R"(],"jobs":[)";
    } else {
      Encoder(out += next_waiter_ == 0 ? "" : ",").write(waiters[next_waiter_]);
    }
  }
  for (; next_ != report_->jobs_.end(); ++next_) {
    if (out.size() >= enough) return false;
    const Job& job = next_->second;
    out += fmt::format(R"({}{}"{}"}})", next_ == report_->jobs_.begin() ? "" : ",", job.text,
                       brief_ ? "" : report_->site_.topology().to_string(job.cpus));
  }
  out += "]}";
  return true;
}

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
  const auto outdate = [&](GrantNumber grant) {
    if (jobs_.contains(grant)) outdated_.insert(grant);
  };
  for (const Binding* job = &binding; job; job = ledger_.find(job->parent)) outdate(job->grant);
  if (event.kind == Event::Kind::kProcessesChanged) return;
  for (const GrantNumber grant : ledger_.descendants_of(binding.grant)) outdate(grant);
  for (const Binding* sibling : ledger_.overlapping(binding)) outdate(sibling->grant);
}

void JobLister::on_site() {
  jobs_.clear();
  outdated_.clear();
}

}  // namespace bindd
