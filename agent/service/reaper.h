// Ends holdings: those that a caller releases, and those whose processes, anchor or time are gone.
#pragma once

#include <optional>
#include <string_view>

#include "agent/service/committer.h"

namespace bindd {

class Reaper {
 public:
  Reaper(const Site& site, Backends backends, Committer& committer)
      : site_(site), backends_(backends), committer_(committer), ledger_(committer.ledger()) {}

  // Each ends the holding and its descendants; those with processes linger. What a caller asks for
  // fails if it cannot be recorded. What has happened cannot fail, and is found again at a restart.
  Result<> end_on_request(Ending ending, std::optional<Receipt> receipt = std::nullopt);
  void end(GrantNumber grant, EndCause cause);
  // Moves the processes of a lingering binding and its descendants off its CPUs. What cannot
  // move stays held until those processes have ended.
  Result<> evict(GrantNumber grant);

  // Each ends what should have ended: among those that the tracker reports, those whose time is
  // up, one binding and its ancestors, those of one id, or all.
  void reap_reported();
  void reap_expired(Moment now);
  void reap(GrantNumber grant);
  void reap_named(std::string_view id);
  void reap_all();
  // Finds all that reap_all() would, but looks only where the tracker's events may be late. Says
  // whether it found any.
  bool reap_overdue();

 private:
  void look_at(const std::vector<GrantNumber>& grants);
  Plan plan_ending(Ending ending) const;
  CpuSet cpus_to_evict_to(const Binding& binding) const;

  const Site& site_;
  Backends backends_;
  Committer& committer_;
  const Ledger& ledger_;
};

// Whether the holding or any descendant has one.
bool tree_has_processes(const Ledger& ledger, ProcessTracker& tracker, GrantNumber grant);
// Whether every process of the binding and its descendants is stopped, so that its CPUs are idle.
Result<> check_tree_is_stopped(const Ledger& ledger, ProcessTracker& tracker, GrantNumber grant);

}  // namespace bindd
