// Turns what the last agent left into a ledger that matches the live system.
#pragma once

#include <string>

#include "agent/service/reaper.h"
#include "agent/service/report/event_log.h"

namespace bindd {

class Recovery {
 public:
  Recovery(const Site& site, Backends backends, Committer& committer, Reaper& reaper,
           const Log& log)
      : site_(site), backends_(backends), committer_(committer), reaper_(reaper), log_(log) {}

  // Returns a description of the damage, which is empty if the files were sound. New grants get
  // numbers above `last_ended`, even if the journal has lost that grant.
  std::string run(Moment now, GrantNumber last_ended);

 private:
  void adopt(const FoundCgroup& found, Stored& stored, Moment now) const;
  Ledger join(const Stored& stored) const;
  void give_up(GrantNumber grant, const Resources& lost);
  void shrink_stale_children(const Stored& stored);
  void widen_parents(Stored& stored);
  void settle_siblings(const Stored& stored);
  void resume_running(const Stored& stored, Moment now);

  const Site& site_;
  Backends backends_;
  Committer& committer_;
  Reaper& reaper_;
  const Log& log_;
};

}  // namespace bindd
