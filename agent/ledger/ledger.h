// Who holds what. Bindings form a forest, and each binding competes only with its siblings. The
// jobs in a reservation are siblings of the host's jobs, since a job that overruns must keep them
// out.
#pragma once

#include <boost/container/flat_map.hpp>
#include <boost/container/flat_set.hpp>
#include <compare>
#include <deque>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string_view>
#include <vector>

#include "agent/ledger/binding.h"
#include "agent/ledger/reservation.h"
#include "agent/ledger/resources/resource.h"

namespace bindd {

// Records which grant a call took effect on, in case the answer is lost and the call comes again. A
// later receipt with kNoGrant says that the effect was undone.
struct Receipt {
  uid_t caller = 0;
  CallId call = 0;
  GrantNumber grant = kNoGrant;
};

// Processes and ranks that came or went. A launch may have thousands of ranks, and a turnover for
// each rank avoids copying the binding and writing it out again.
struct Turnover {
  GrantNumber grant = kNoGrant;
  std::vector<ProcessId> came;
  std::vector<ProcessId> left;
  CpuSet arrived;  // slots that are awaited no longer
  CpuSet awaited;  // slots that are awaited again
};

// A change to the ledger. It is made, and journalled, whole or not at all.
struct Transaction {
  std::vector<Binding> put;  // Each is new, or replaces the binding that has its grant number.
  std::vector<GrantNumber> drop;
  std::vector<Reservation> reserve;
  std::vector<GrantNumber> cancel;
  std::vector<Receipt> receipts;
  std::vector<Turnover> turnovers;  // applied after `put`

  bool touches_bindings() const {
    return !put.empty() || !drop.empty() || !receipts.empty() || !turnovers.empty();
  }
  bool touches_reservations() const { return !reserve.empty() || !cancel.empty(); }
};

class Ledger {
 public:
  // In order of granting, so parents come before their children.
  using Bindings = std::map<GrantNumber, Binding>;
  using Reservations = std::map<GrantNumber, Reservation>;
  using Receipts = std::map<uid_t, std::deque<Receipt>>;
  // How much of the ledger one user has created.
  struct Footprint {
    int bindings = 0;
    size_t variable_bytes = 0;
  };

  // Returns the transaction that undoes `change`.
  Transaction apply(const Transaction& change);

  GrantNumber next_grant() const { return next_grant_; }
  void skip_to_grant(GrantNumber grant) { next_grant_ = std::max(next_grant_, grant); }
  int64_t next_suspension() const { return last_suspension_ + 1; }

  const Bindings& bindings() const { return bindings_; }
  const Binding* find(GrantNumber grant) const;
  const Binding& at(GrantNumber grant) const { return bindings_.at(grant); }
  // The binding with this key that has not ended.
  const Binding* find(const JobKey& key) const;
  // Includes lingering bindings. The oldest binding comes first.
  std::vector<const Binding*> with_id(std::string_view id) const;
  Footprint footprint_of(uid_t creator) const;
  // The binding whose ttl runs out first.
  const Binding* next_to_expire() const;

  const Reservations& reservations() const { return reservations_; }
  const Reservation* find_reservation(GrantNumber grant) const;
  const Reservation* find_reservation(const JobKey& key) const;
  // Finds a binding or a reservation.
  const Holding* find_holding(GrantNumber grant) const;

  // `grant` may be a binding or a reservation.
  const std::set<GrantNumber>& children_of(GrantNumber grant) const;
  // Parents come before their children.
  std::vector<GrantNumber> descendants_of(GrantNumber grant) const;
  bool is_within(GrantNumber grant, GrantNumber ancestor) const;

  // These describe the children of `parent` that hold something now. kNoGrant stands for the host.
  const Resources& resources_below(GrantNumber parent) const;
  const CpuSet& held_below(GrantNumber parent) const { return resources_below(parent).cpus; }
  std::vector<const Binding*> holders_below(GrantNumber parent) const;
  // The grant numbers of holders_below(), for a search that may end early.
  std::span<const GrantNumber> holding_below(GrantNumber parent) const;
  // Stopped processes still occupy their memory, so these bindings do not lend their memory out.
  const std::set<GrantNumber>& suspended_with_memory() const { return suspended_with_memory_; }
  // The siblings that hold some of the binding's units. The binding need not be in the ledger.
  std::vector<const Binding*> overlapping(const Binding& binding) const;

  // What a binding has given up, while its processes are still being moved off it. No sibling gets
  // these resources yet, since the move may fail and be undone.
  struct Vacating {
    GrantNumber parent = kNoGrant;
    Resources resources;
  };
  const std::optional<Vacating>& vacating() const { return vacating_; }
  void set_vacating(std::optional<Vacating> vacating) { vacating_ = std::move(vacating); }

  // Only the latest receipts of each user are kept.
  const Receipts& receipts() const { return receipts_; }
  // Returns kNoGrant if the call is new.
  GrantNumber grant_of_call(uid_t caller, CallId call) const;

 private:
  struct Siblings {
    Resources held;
    Resources shared;  // the units that two or more siblings hold
    boost::container::flat_set<GrantNumber> holders;

    void hold(const Resources& more);
  };

  struct HashedId {
    size_t hash;
    GrantNumber grant;

    auto operator<=>(const HashedId&) const = default;
  };

  void index_key(const Binding& binding);
  void unindex_key(const Binding& binding);
  void index(const Binding& binding);
  void unindex(const Binding& binding);

  GrantNumber next_grant_ = 1;
  int64_t last_suspension_ = 0;
  Bindings bindings_;
  // Every grant touches these, so they are flat: a simulated cluster's ledgers outgrow the cache.
  boost::container::flat_set<HashedId> by_id_hash_;
  boost::container::flat_map<uid_t, Footprint> footprints_;
  std::map<GrantNumber, Siblings> siblings_;
  std::map<GrantNumber, std::set<GrantNumber>> children_;
  std::set<std::pair<Milliseconds, GrantNumber>> expiries_;
  std::set<GrantNumber> suspended_with_memory_;
  Reservations reservations_;
  Receipts receipts_;
  std::optional<Vacating> vacating_;
};

}  // namespace bindd
