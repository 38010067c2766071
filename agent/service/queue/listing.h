// What status tells of the waiters.
#pragma once

#include <map>
#include <string>
#include <utility>
#include <vector>

#include "agent/service/queue/wait_queue.h"

namespace bindd {

class WaiterLister {
 public:
  WaiterLister(WaitQueue& queue, const Ledger& ledger, const Site& site)
      : queue_(queue), ledger_(ledger), site_(site) {}

  // Does most of the work of list() for a long queue, in slices. Returns false if the time ran out.
  bool prepare(Moment now, const HasTime& has_time);
  // Lists the waiters line by line, and each line in its present order.
  std::vector<WaiterInfo> list(Moment now);
  Result<WaiterInfo> describe(const Caller& caller, const WaitingCall& call, Moment now);

 private:
  WaiterInfo info_of(const Waiter& waiter, Moment now);
  // Each stopped absentee's job and listing. The absentees stand last in their lines.
  std::vector<std::pair<JobKey, WaiterInfo>> list_absentees(Moment now);
  std::string reason_of(const Waiter& waiter, Moment now);

  WaitQueue& queue_;
  const Ledger& ledger_;
  const Site& site_;
  std::map<Ticket, WaiterInfo> prepared_;  // for the next list()
};

}  // namespace bindd
