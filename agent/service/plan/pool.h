// What one request draws from: the host or its parent, less what its siblings hold and the
// reservations that it must stay off.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "agent/ledger/ledger.h"
#include "agent/placement/explain/explain.h"
#include "agent/placement/place.h"
#include "agent/service/site.h"

namespace bindd {

class Pool {
 public:
  enum class SuspendedJobs { kLend, kAreRivals };

  // For a binding that would start now. What the binding itself holds is not in its way.
  static Pool of(const Binding& binding, const Ledger& ledger, const Site& site, Moment now);
  // For a job of the host that has no walltime, and that no scheduler sent.
  static Pool of_plain_request(const Ledger& ledger, const Site& site, Moment now);
  // For a reservation: only the jobs that may outlast its start are in its way.
  static Pool of(const Reservation& reservation, const Ledger& ledger, const Site& site, Moment now,
                 SuspendedJobs suspended);

  // The same with no job in it.
  Pool idle() const;
  // The same, but its CPUs are just these, and idle.
  Pool inside(const CpuSet& cpus) const;
  void add_busy(const CpuSet& cpus) { draw_.held.cpus |= cpus; }
  // For a job that is placed again. Of the resources that cannot move, it has `own` and no others.
  void keep_to(const Resources& own);

  const Site& site() const { return *site_; }
  // What the job holds whatever placement chooses, such as the devices that its scheduler gave it.
  const Resources& claim() const { return draw_.claim; }
  // What the job may draw on, whether or not it is free.
  const Resources& offered() const { return draw_.pool; }
  // What jobs and reservations keep from it.
  Resources taken() const;
  Decision place(const Request& request) const;
  // Whether it would fit but for its window and its devices, through which a job that takes CPUs
  // can help it.
  bool has_units_for(Request request) const;
  std::string why_refused(const Request& request, const Decision& decision) const;
  std::vector<ExplainedStage> explain(const Request& request) const;
  // Whether the parent has exactly `wanted`, and no sibling or reservation keeps the job from it.
  Result<> check_unheld(const Resources& wanted) const;
  // The same, and that the host has it and does not withhold it.
  Result<> check_free(const Resources& wanted) const;
  Result<> check_claim() const { return is_nothing(claim()) ? Done{} : check_free(claim()); }

 private:
  struct Rival {
    const Binding* job;
    Resources in_the_way;
  };
  struct PlacementScope;

  Pool(const Ledger& ledger, const Site& site) : ledger_(&ledger), site_(&site) {}

  void avoid_reservations(Period period, GrantNumber own);
  void add_rival(const Binding& job, Resources in_the_way);
  void prepare(const Binding& binding);
  // Calls `visit` with each job and then each reservation that is in the way, and what it has. The
  // rest of the jobs are skipped once `visit` gives false.
  void visit_rivals(const std::function<bool(const Holding&, const Resources&)>& visit) const;
  std::string name_of_rival(const Holding& rival) const;

  const Ledger* ledger_;
  const Site* site_;
  GrantNumber parent_ = kNoGrant;
  Resources whole_;  // of the host, or of what the request lies in
  bool is_host_ = true;
  bool shares_cpus_ = false;
  Draw draw_;
  Resources before_narrowing_;  // what is offered, before the caller's variable narrows that
  std::optional<std::vector<Rival>> rivals_;  // unless they are simply all of the siblings
  std::vector<const Reservation*> reservations_;
  Resources reserved_;
};

}  // namespace bindd
