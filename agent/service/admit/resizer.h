// Takes a Resize to its answer or its place in the queue.
#pragma once

#include "agent/api/messages.h"
#include "agent/service/queue/wait_queue.h"
#include "agent/service/reaper.h"

namespace bindd {

class Resizer {
 public:
  Resizer(const Site& site, Backends backends, Committer& committer, Reaper& reaper,
          WaitQueue& queue)
      : site_(site),
        backends_(backends),
        committer_(committer),
        ledger_(committer.ledger()),
        reaper_(reaper),
        queue_(queue) {}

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

  const Site& site_;
  Backends backends_;
  Committer& committer_;
  const Ledger& ledger_;
  Reaper& reaper_;
  WaitQueue& queue_;
};

}  // namespace bindd
