// Takes an Acquire to its grant, its refusal or its place in the queue.
#pragma once

#include "agent/service/admit/repeats.h"
#include "agent/service/queue/wait_queue.h"
#include "agent/service/reaper.h"
#include "agent/service/report/answers.h"

namespace bindd {

class Acquirer {
 public:
  Acquirer(const Site& site, Backends backends, Committer& committer, Reaper& reaper,
           WaitQueue& queue)
      : site_(site),
        backends_(backends),
        committer_(committer),
        ledger_(committer.ledger()),
        reaper_(reaper),
        queue_(queue) {}

  Response acquire(const CallContext& context, AcquireCall&& call, Moment now);

 private:
  struct Pending : Acquisition {
    std::optional<Place> place;

    Contender contender() const {
      return {above, call.uid.value_or(caller.uid), caller.privileged, place};
    }
  };

  Result<> find_anchor(Acquisition& asked) const;
  Result<> check_standing(const Acquisition& asked) const;
  OrRefusal<Response> admit(Pending& asked, Moment now);
  OrRefusal<Response> retry(const Pending& asked, Moment now);
  Result<GrantNumber> join_existing(const Acquisition& asked);
  OrRefusal<Plan> plan_for(const Pending& asked, Moment now, const Resources* kept = nullptr);
  OrRefusal<Plan> plan_in_turn(const Pending& asked, Moment now);
  OrRefusal<Plan> plan_after_reaping(const Pending& asked, Moment now);
  Result<> commit(const Acquisition& asked, const Binding& binding, Plan& planned);
  OrRefusal<Response> grant(const Acquisition& asked, OrRefusal<Plan> planned, Moment now);
  Response grant_reply(const Acquisition& asked, GrantNumber grant, Moment now);

  const Site& site_;
  Backends backends_;
  Committer& committer_;
  const Ledger& ledger_;
  Reaper& reaper_;
  WaitQueue& queue_;
  Launches launches_;
};

}  // namespace bindd
