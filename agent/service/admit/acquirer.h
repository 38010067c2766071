// Takes an Acquire to its grant, its refusal or its place in the queue.
#pragma once

#include <functional>

#include "agent/service/queue/wait_queue.h"
#include "agent/service/reaper.h"
#include "agent/service/report/answers.h"

namespace bindd {

class Acquirer {
 public:
  Acquirer(const Site& site, Backends backends, Committer& committer, Reaper& reaper,
           WaitQueue& queue, const Events& events)
      : site_(site),
        backends_(backends),
        committer_(committer),
        ledger_(committer.ledger()),
        reaper_(reaper),
        queue_(queue),
        events_(events) {}

  Response acquire(const CallContext& context, AcquireCall call, Moment now);

  // `has_left` says that a waiter's client is gone, even if its cancellation has yet to come.
  std::vector<LateAnswer> serve_waiters(Moment now, const std::function<bool(Ticket)>& has_left,
                                        const HasTime& has_time);
  Reply turn_away(const Waiter& waiter, const Refusal& refusal) const;

 private:
  Result<> find_anchor(Waiter& waiter) const;
  Result<> check_standing(const Waiter& waiter) const;
  OrRefusal<Response> admit(Waiter& waiter, Moment now);
  Result<GrantNumber> join_existing(const Waiter& waiter);
  OrRefusal<Plan> plan_for(const Waiter& waiter, Moment now);
  OrRefusal<Plan> plan_after_reaping(const Waiter& waiter, Moment now);
  OrRefusal<GrantNumber> commit(const Waiter& waiter, OrRefusal<Plan> planned);
  std::optional<LateAnswer> serve(Waiter& waiter, bool is_first, Moment now);
  Reply grant_reply(const Waiter& waiter, GrantNumber grant, Moment now) const;

  const Site& site_;
  Backends backends_;
  Committer& committer_;
  const Ledger& ledger_;
  Reaper& reaper_;
  WaitQueue& queue_;
  const Events& events_;
};

}  // namespace bindd
