// What one request draws from: the host or its parent's CPUs and GPUs, less what its siblings hold
// and the reservations that it must stay off.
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
  // For a binding that would start now. It must hold nothing yet.
  static Pool of(const Binding& binding, const Ledger& ledger, const Site& site, Moment now);
  // For a reservation: only the jobs that may outlast its start are in its way.
  static Pool of(const Reservation& reservation, const Ledger& ledger, const Site& site,
                 Moment now);

  // The same with no job in it.
  Pool idle() const;
  // An idle pool of just these CPUs, with the same GPUs.
  Pool inside(const CpuSet& cpus) const;
  void add_busy(const CpuSet& cpus) { held_ |= cpus; }
  // For a job that is placed again while it holds its CPUs.
  void leave_out(const Binding& binding);
  // For a job that has these GPUs already, and can change only its CPUs.
  void keep_to_gpus(const GpuIds& gpus);

  const Site& site() const { return *site_; }
  // Those of its scheduler's choice, which the job holds whatever it asks for.
  const GpuSet& given_gpus() const { return gpus_.given; }
  Decision place(const Request& request) const;
  // Whether it would fit but for its window and its devices, through which a job that takes CPUs
  // can help it.
  bool has_units_for(Request request) const;
  std::string why_refused(const Request& request, const Decision& decision) const;
  std::vector<ExplainedStage> explain(const Request& request) const;
  // Whether no sibling or reservation keeps a job from exactly `cpus`.
  Result<> check_unheld(const CpuSet& cpus, const Ask& asked) const;
  // The same, and that they exist and are not withheld.
  Result<> check_free(const CpuSet& cpus, const Ask& asked) const;
  // Whether no sibling or reservation keeps a job from these GPUs.
  Result<> check_gpus_unheld(const GpuSet& gpus) const;

 private:
  struct Gpus {
    GpuSet pool;
    GpuSet given;
    GpuSet held;  // by siblings or reservations
    GpuSet reserved;
  };

  Pool(const Ledger& ledger, const Site& site) : ledger_(&ledger), site_(&site) {}

  void avoid_reservations(Period period, GrantNumber own);
  void find_gpus(const Binding& binding);
  GpuSet gpus_of(const Holding& holding) const;
  Scope scope() const;
  // The first `most` of the siblings that pass, and then the reservations.
  std::vector<Holder> holders(const std::function<bool(const Binding&)>& passes,
                              size_t most = SIZE_MAX) const;

  const Ledger* ledger_;
  const Site* site_;
  GrantNumber parent_ = kNoGrant;
  std::string source_;
  std::optional<CpuSet> limit_;
  CpuSet held_;
  std::vector<const Reservation*> reservations_;
  CpuSet reserved_;
  Gpus gpus_;
};

}  // namespace bindd
