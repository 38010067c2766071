// What one request draws from: the host or its parent's CPUs, less what its siblings hold and the
// reservations that it must stay off.
#pragma once

#include <optional>
#include <vector>

#include "agent/ledger/ledger.h"
#include "agent/placement/explain.h"
#include "agent/placement/place.h"
#include "agent/service/site.h"

namespace bindd {

class Pool {
 public:
  // For a binding that would start now. It must hold nothing yet.
  static Pool of(const Binding& binding, const Ledger& ledger, const Site& site, Moment now);
  // For a reservation: only the jobs that may outlast its start are in its way.
  static Pool of(const Reservation& reservation, const Ledger& ledger, const Site& site,
                 Moment now);

  // The same with no job in it.
  Pool idle() const;
  // An idle pool of just these CPUs.
  Pool inside(const CpuSet& cpus) const;
  void add_busy(const CpuSet& cpus) { held_ |= cpus; }

  const Site& site() const { return *site_; }
  Decision place(const Request& request) const;
  std::string why_refused(const Request& request, const Decision& decision) const;
  std::vector<ExplainedStage> explain(const Request& request) const;
  // Whether no sibling or reservation keeps a job from exactly `cpus`.
  Result<> check_unheld(const CpuSet& cpus, const Ask& asked) const;
  // The same, and that they exist and are not withheld.
  Result<> check_free(const CpuSet& cpus, const Ask& asked) const;

 private:
  Pool(const Ledger& ledger, const Site& site) : ledger_(&ledger), site_(&site) {}

  void avoid_reservations(Period period, GrantNumber own);
  Scope scope() const;
  // Those of the siblings and the reservations that are in the way of a job that asks so.
  std::vector<Holder> holders(bool shares_with_chosen = false) const;

  const Ledger* ledger_;
  const Site* site_;
  GrantNumber parent_ = kNoGrant;
  std::optional<CpuSet> limit_;
  CpuSet held_;
  std::vector<const Reservation*> reservations_;
  CpuSet reserved_;
};

}  // namespace bindd
