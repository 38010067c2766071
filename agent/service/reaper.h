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

  // Both functions end the holding and its descendants, but bindings with processes linger. A
  // caller's request fails if the journal cannot record it. end() cannot fail, because a restarted
  // agent would find the same cause again.
  Result<> end_on_request(Ending ending, std::optional<Receipt> receipt = std::nullopt);
  void end(GrantNumber grant, EndCause cause);
  // Moves the processes of a lingering binding and its descendants off their CPUs. Immovable
  // resources stay held until those processes have ended.
  Result<> evict(GrantNumber grant);

  // These end the holdings that are due to end. In order, they check the grants that the tracker
  // reports, expired holdings, one binding and its ancestors, the bindings of one id, and all.
  void reap_reported();
  void reap_expired(Moment now);
  void reap(GrantNumber grant);
  void reap_named(std::string_view id);
  void reap_all();
  // Ends whatever reap_all() would end, but checks only the grants whose events may be late.
  // Returns whether anything ended.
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

// Whether the holding or any of its descendants has a process.
bool tree_has_processes(const Ledger& ledger, ProcessTracker& tracker, GrantNumber grant);
// Whether every process of the binding and its descendants is stopped, so that its CPUs are idle.
Result<> check_tree_is_stopped(const Ledger& ledger, ProcessTracker& tracker, GrantNumber grant);

}  // namespace bindd
