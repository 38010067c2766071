// Keeps a call that is about to take resources from delaying a waiter, and within user_limits.
#pragma once

#include <functional>

#include "agent/service/queue/wait_queue.h"

namespace bindd {

class Restraint {
 public:
  // Plans the same call again, but without the `kept` resources.
  using Replan = std::function<OrRefusal<Plan>(const Resources& kept)>;

  Restraint(WaitQueue& queue, const Ledger& ledger, const Site& site)
      : queue_(queue), ledger_(ledger), site_(site) {}

  // Whether apply() could change the contender's plan.
  bool concerns(const Contender& contender) const;
  // Gives a plan that delays no waiter ahead of the contender and keeps within user_limits. The
  // plan's first binding is the contender's. A contender with a place must commit the plan, since
  // the plan may count as a turn.
  OrRefusal<Plan> apply(Plan planned, const Contender& contender, Moment now,
                        const Replan& replan = {});
  // Refuses a newcomer whose request alone exceeds user_limits, since it would wait for ever.
  OrRefusal<Done> check_may_wait(const Waiter& newcomer, Moment now) const;

 private:
  OrRefusal<Plan> keep_within_limits(Plan planned, Precedence precedence,
                                     const Replan& replan) const;

  WaitQueue& queue_;
  const Ledger& ledger_;
  const Site& site_;
};

}  // namespace bindd
