// What one request draws from: the host or its parent, less what the request's siblings hold and
// less the reservations that the request must avoid.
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

  // The pool of a binding that would start now. The binding's own resources are not in its way.
  static Pool of(const Binding& binding, const Ledger& ledger, const Site& site, Moment now);
  // The pool of a top-level job that has no walltime and no scheduler.
  static Pool of_plain_request(const Ledger& ledger, const Site& site, Moment now);
  // The pool of a reservation. Only the jobs that may outlast its start are in its way.
  static Pool of(const Reservation& reservation, const Ledger& ledger, const Site& site, Moment now,
                 SuspendedJobs suspended);

  // A copy of this pool with no job in it.
  Pool idle() const;
  // A copy of this pool that has only `cpus`, all idle.
  Pool inside(const CpuSet& cpus) const;
  void add_busy(const Resources& more) { draw_.held += more; }
  // Limits the immovable resources to `own`, for a job that is placed again.
  void keep_to(const Resources& own);

  const Site& site() const { return *site_; }
  // What the job holds whatever placement chooses, such as the devices that its scheduler gave it.
  const Resources& claim() const { return draw_.claim; }
  // What the job may draw on, whether or not it is free.
  const Resources& offered() const { return draw_.pool; }
  // What other jobs and reservations keep from the job.
  Resources taken() const;
  // Calls `visit` with each job and then each reservation that is in the way, and with its
  // resources. The remaining jobs are skipped once `visit` returns false.
  void visit_rivals(const std::function<bool(const Holding&, const Resources&)>& visit) const;
  Decision place(const Request& request) const;
  // Whether the request would fit without its window and its devices. If so, another job may help
  // the request by taking CPUs, since that moves the window.
  bool has_units_for(Request request) const;
  // The CPUs of every free unit of the kind that the request asks for, within its filters.
  CpuSet all_units_for(const Request& request) const;
  std::string why_refused(const Request& request, const Decision& decision) const;
  std::vector<ExplainedStage> explain(const Request& request) const;
  // Fails if the parent lacks part of `wanted`, or a sibling or a reservation has part of it.
  Result<> check_unheld(const Resources& wanted) const;
  // Like check_unheld(), and also fails if the host lacks or withholds part of `wanted`.
  Result<> check_free(const Resources& wanted) const;
  Result<> check_memory(int64_t bytes) const;
  Result<> check_claim() const;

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
  std::string name_of_rival(const Holding& rival) const;
  // Says how the parent or the caller's variable limits the GPUs. It is empty if neither does.
  std::string name_gpu_limit(const Request& request) const;

  const Ledger* ledger_;
  const Site* site_;
  GrantNumber parent_ = kNoGrant;
  Resources whole_;  // all the resources of the host, or of the holding that the request lies in
  bool is_host_ = true;
  bool shares_cpus_ = false;
  Draw draw_;
  Resources before_narrowing_;  // what is offered, before the caller's variable narrows that
  std::optional<std::vector<Rival>> rivals_;  // If unset, every sibling is a rival.
  std::vector<const Reservation*> reservations_;
  Resources reserved_;
};

}  // namespace bindd
