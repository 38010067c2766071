#include "agent/tools/simulate/replay/demand.h"

#include <algorithm>
#include <utility>

#include "agent/base/arithmetic.h"
#include "agent/placement/explain/explain.h"
#include "agent/placement/place.h"

namespace bindd {
namespace {

// Enough units to cover the CPUs, by the host's mean size of a unit.
int64_t units_for(const Occupancy& idle, Unit unit, int cpus, CountedUnit counted) {
  const bool threads = counted ? counted == CpuUnit::kThread : unit.level == 'T';
  const int cpus_on_host = idle.capacity(Unit{threads ? 'T' : 'C', unit.kind});
  if (cpus_on_host == 0) return 1;
  return std::max<int64_t>(divide_up(int64_t{cpus} * idle.capacity(unit), cpus_on_host), 1);
}

// A job as a number of equal shares, which is how it is divided among hosts. A share is a slot,
// or one unit of a job's only slot.
struct Shares {
  Request request;
  int64_t count;
  bool are_slots;

  Request request_for(int64_t shares) const {
    Request part = request;
    (are_slots ? part.slots : part.amount) = static_cast<int>(shares);
    return part;
  }
};

Shares divide(const Occupancy& idle, const PartialRequest& text, Request request, int cpus,
              CountedUnit counted) {
  const bool has_amount = text.has(RequestKey::kAmount) || text.has(RequestKey::kCores);
  const int64_t units = cpus > 0 ? units_for(idle, request.unit, cpus, counted) : request.amount;
  if (request.per_host || (!has_amount && request.slots == 1)) {
    request.slots = 1;
    const int64_t count = has_amount ? request.amount : units;
    return {std::move(request), count, false};
  }
  if (cpus > 0 && !has_amount) request.amount = static_cast<int>(divide_up(units, request.slots));
  const int64_t count = cpus > 0 ? divide_up(units, request.amount) : request.slots;
  return {std::move(request), count, true};
}

// How many shares one host holds. A single slot is not cut up just because -bwithin, a window
// or its GPUs rule it out: that job never fits.
int64_t shares_per_host(const Occupancy& idle, Shares shares) {
  if (!shares.are_slots) {
    shares.request.within = shares.request.start = shares.request.stop = 0;
    shares.request.gpus = 0;
  }
  int64_t fits = 0;
  int64_t most =
      std::min<int64_t>(shares.count, idle.available(shares.request.unit) /
                                          (shares.are_slots ? shares.request.amount : 1));
  for (int64_t tried = most; fits < most; tried = (fits + most + 1) / 2) {
    if (place(idle, shares.request_for(tried)).granted()) {
      fits = tried;
    } else {
      most = tried - 1;
    }
  }
  return fits;
}

Result<std::shared_ptr<const Spec>> if_it_fits(const Occupancy& idle, Request request) {
  const Decision decision = place(idle, request);
  if (decision.granted())
    return std::make_shared<const Spec>(Spec{.request = PartialRequest(std::move(request))});
  return Error{ErrorKind::kNever, refusal_reason(idle, request, {}, decision, {})};
}

}  // namespace

Result<SimulatedDemand> make_demand(const Occupancy& idle, const PartialRequest& text, int cpus,
                                    CountedUnit counted) {
  BINDD_ASSIGN(Request request, text.checked());
  if (request.amount == 0) return invalid("-bamount 0 holds no CPUs");
  if (request.amount == kAll) return invalid("'all' is not simulated: give a number of units");
  if (std::exchange(request.either_kind, false)) {
    const bool has_power = idle.capacity(Unit{}) > 0;
    if (has_power && idle.capacity(Unit{'C', CoreKind::kEfficiency}) > 0) {
      return invalid(
          "-cores is not simulated on a host with two kinds of core; give -bunit and -bamount");
    }
    request.unit.kind = has_power ? CoreKind::kPower : CoreKind::kEfficiency;
  }
  if (!request.parent.empty()) return invalid("-parent: a simulated host has no parent bindings");
  const Shares shares = divide(idle, text, std::move(request), cpus, counted);
  const int64_t per_host = std::max<int64_t>(shares_per_host(idle, shares), 1);

  SimulatedDemand demand;
  int64_t rest = shares.count;
  if (shares.count > per_host) {
    BINDD_ASSIGN(demand.whole, if_it_fits(idle, shares.request_for(per_host)));
    demand.whole_hosts = static_cast<int>(shares.count / per_host);
    rest %= per_host;
  }
  if (rest > 0) {
    BINDD_ASSIGN(demand.rest, if_it_fits(idle, shares.request_for(rest)));
    demand.rest_when_idle = place(idle, *demand.rest->request).cpus;
  }
  return demand;
}

}  // namespace bindd
