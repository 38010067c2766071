// The host's status at one moment, as text for any number of readers. Each job's topology string is
// as long as the host, so it is spelled only when a reader gets there.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "agent/enforce/process_tracker.h"
#include "agent/service/call.h"
#include "agent/service/events.h"
#include "agent/service/site.h"

namespace bindd {

class HostReport {
 public:
  struct Job {
    explicit Job(const Grant& grant);

    CpuSet cpus;
    std::string text;  // the job's JSON, up to the value of its topology
  };
  using Jobs = std::map<GrantNumber, Job>;

  class Reader {
   public:
    Reader(std::shared_ptr<const HostReport> report, bool brief)
        : report_(std::move(report)), next_(report_->jobs_.begin()), brief_(brief) {}

    // Adds the next few pages of JSON to `out`, and says whether the report is complete.
    bool read(std::string& out);
    bool has_begun() const { return has_begun_; }
    const HostReport* report() const { return report_.get(); }

   private:
    std::shared_ptr<const HostReport> report_;
    Jobs::const_iterator next_;
    size_t next_waiter_ = 0;
    bool brief_;
    bool has_begun_ = false;
  };

  HostReport(Site site, HostStatus status, Jobs jobs);

  // Roughly how much memory the report takes.
  size_t bytes() const { return bytes_; }

 private:
  Site site_;
  std::string text_;  // all but the waiters and the jobs
  std::vector<WaiterInfo> waiters_;
  Jobs jobs_;
  size_t bytes_ = 0;
};

// Describes all jobs, a slice at a time. The jobs that change between the slices are described
// again at the end, so the list is of one moment: no CPU shows two owners.
class JobLister final : public Subscriber {
 public:
  JobLister(const Ledger& ledger, const Site& site, ProcessTracker& tracker)
      : ledger_(ledger), site_(site), tracker_(tracker) {}

  // Returns nothing if the time ran out. The next call continues the list.
  std::optional<HostReport::Jobs> list(Moment now, const HasTime& has_time);

  void on_binding(const Event& event, const Binding& binding) override;
  void on_reservation(const Event& /*event*/, const Reservation& /*reservation*/) override {
    on_site();
  }
  void on_site() override;

 private:
  GrantNumber last_listed() const { return jobs_.empty() ? kNoGrant : jobs_.rbegin()->first; }

  const Ledger& ledger_;
  const Site& site_;
  ProcessTracker& tracker_;
  HostReport::Jobs jobs_;
  std::set<GrantNumber> outdated_;
};

}  // namespace bindd
