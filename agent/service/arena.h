// Where one request is placed: the occupancy of its level, its parent's CPUs, and the reservations
// that it must stay off.
#pragma once

#include <optional>
#include <vector>

#include "agent/ledger/ledger.h"
#include "agent/placement/explain.h"
#include "agent/service/site.h"

namespace bindd {

// When the binding has promised to be gone, by its walltime, or else its reservation's end.
std::optional<Milliseconds> promised_end(const Ledger& ledger, const Binding& binding);

class Arena {
 public:
  // For a binding that would start now. It must hold nothing yet.
  static Arena for_job(const Site& site, const Ledger& ledger, const Binding& binding,
                       Milliseconds now);
  // For a reservation: only the jobs that may outlast its start are in its way.
  static Arena for_reservation(const Site& site, const Ledger& ledger, const Reservation& period,
                               Milliseconds now);

  // The same with no job in it.
  Arena idle() const;
  // An idle arena of just these CPUs.
  Arena inside(const CpuSet& cpus) const;
  void add_busy(const CpuSet& cpus) { held_ |= cpus; }

  Decision place(const Request& request) const;
  Error refusal(const Request& request, const Decision& decision) const;
  std::vector<ExplainedStage> explain(const Request& request) const;
  // How many of `unit` a plain request could have.
  int available(Unit unit) const;

  // Whether the binding may have exactly `cpus`, which placement did not choose.
  Result<> check_free(const Binding& binding, const CpuSet& cpus) const;
  // The same, whether or not they are withheld.
  Result<> check_unheld(const Binding& binding, const CpuSet& cpus) const;

  const Topology& topology() const { return site_->topology(); }

 private:
  Arena(const Site& site, const Ledger& ledger) : site_(&site), ledger_(&ledger) {}

  void avoid_reservations(Milliseconds from, std::optional<Milliseconds> until, GrantNumber own);
  Scope scope() const;
  std::vector<const Binding*> rivals() const;
  std::vector<Holder> holders() const;

  const Site* site_;
  const Ledger* ledger_;
  GrantNumber level_ = kNoParent;
  CpuSet held_;
  std::optional<CpuSet> pool_;
  std::vector<const Binding*> reservations_;
  CpuSet reserved_;
};

}  // namespace bindd
