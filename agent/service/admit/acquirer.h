// Takes an Acquire to its grant, its refusal or its place in the queue.
#pragma once

#include "agent/service/admit/admission.h"
#include "agent/service/admit/repeats.h"
#include "agent/service/report/answers.h"

namespace bindd {

class Acquirer : Admission {
 public:
  using Admission::Admission;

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

  Launches launches_;
};

}  // namespace bindd
