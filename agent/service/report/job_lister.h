// Describes all jobs for a HostReport, a slice at a time. Those that change between the slices are
// described again at the end, so the list is of one moment: no CPU shows two owners.
#pragma once

#include <optional>
#include <set>

#include "agent/enforce/process_tracker.h"
#include "agent/service/call.h"
#include "agent/service/events.h"
#include "agent/service/report/host_report.h"

namespace bindd {

class JobLister final : public Subscriber {
 public:
  JobLister(const Ledger& ledger, const Site& site, ProcessTracker& tracker)
      : ledger_(ledger), site_(site), tracker_(tracker) {}

  // Nothing if the time ran out; the next call goes on from there.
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
