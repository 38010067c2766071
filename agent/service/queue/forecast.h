// When a waiter can start, and what it will need then. The agent does not know which jobs will end
// first, so a forecast covers every order in which they can end.
#pragma once

#include <functional>
#include <optional>
#include <string_view>
#include <vector>

#include "agent/service/plan/pool.h"
#include "agent/service/queue/user_limits.h"

namespace bindd {

// The least that would let a waiter start. A request for all cores needs one core for each slot.
struct Demand {
  Binding draft;  // For a resize, this is the live job with its new spec.
  // How much more the user would hold. It is nothing if an idle pool would not help the waiter.
  std::optional<Amounts> size;

  static Demand of(Binding draft, const Ledger& ledger, const Site& site, Moment now);
};

// What a pool has free. Its counters rule out most waiters without a placement.
class Room {
 public:
  // `above` is the holding that is drawn from, and `kept` counts as held.
  Room(GrantNumber above, const Resources& kept, const Ledger& ledger, const Site& site,
       Moment now);

  const Resources& free() const { return free_; }
  // Names what is lacking: "GPUs", "memory" or "cores". The text is empty if the demand may fit.
  std::string_view lack_for(const Demand& demand) const;

 private:
  Resources free_;
  Occupancy occupancy_;
};

// A job cannot delay a waiter if it leaves `kept` alone, or if it has ended by `start`.
struct Needs {
  Resources kept;
  Milliseconds start = 0;  // on the clock that counts from boot
  bool is_met = false;     // the waiter fits now
};

class Forecast {
 public:
  Forecast(const Demand& demand, const Ledger& ledger, const Site& site, Moment now);

  // Whether the waiter would fit if only the jobs for which `stays` is true remained.
  bool fits_beside(const std::function<bool(const Binding&)>& stays) const;
  Needs needs() const;

 private:
  struct Search;

  void visit_jobs(const std::function<void(const Binding&, const Resources& held)>& visit) const;
  // What the waiter would gain if the jobs held just `held`.
  std::optional<Resources> place(const Resources& held, const CpuSet& preferred = {}) const;
  Milliseconds earliest_start() const;
  Resources rough_needs(const Resources& held) const;
  Resources usable() const;

  const Demand& demand_;
  const Ledger& ledger_;
  Moment now_;
  Pool present_;
  Pool idle_;
};

}  // namespace bindd
