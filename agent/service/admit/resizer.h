// Takes a Resize to its answer or its place in the queue.
#pragma once

#include "agent/api/messages.h"
#include "agent/service/admit/admission.h"

namespace bindd {

class Resizer : Admission {
 public:
  using Admission::Admission;

  // The caller must be allowed to manage the binding.
  Result<Response> resize(const CallContext& context, GrantNumber grant, const ResizeCall& call,
                          Moment now);

 private:
  struct Pending : CallContext {
    GrantNumber grant = kNoGrant;
    ResizeCall call;
    Contender contender;
  };

  OrRefusal<Spec> spec_for(const Pending& pending) const;
  OrRefusal<Plan> plan_for(const Pending& pending, Moment now, const CpuSet& kept = {}) const;
  OrRefusal<Response> attempt(const Pending& pending, Moment now);
};

}  // namespace bindd
