// The parts of the service that take a call for resources to its answer.
#pragma once

#include "agent/service/queue/restraint.h"
#include "agent/service/reaper.h"

namespace bindd {

class Admission {
 public:
  Admission(const Site& site, Backends backends, Committer& committer, Reaper& reaper,
            WaitQueue& queue, Restraint& restraint)
      : site_(site),
        backends_(backends),
        committer_(committer),
        ledger_(committer.ledger()),
        reaper_(reaper),
        queue_(queue),
        restraint_(restraint) {}

 protected:
  const Site& site_;
  Backends backends_;
  Committer& committer_;
  const Ledger& ledger_;
  Reaper& reaper_;
  WaitQueue& queue_;
  Restraint& restraint_;
};

}  // namespace bindd
