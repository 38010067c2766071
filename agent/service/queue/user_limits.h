// The site's limits on what one user may hold at once.
#pragma once

#include <cstdint>
#include <span>

#include "agent/ledger/ledger.h"
#include "agent/service/site.h"

namespace bindd {

// How much there is of each resource. A core counts if any of its threads does.
struct Amounts {
  int64_t cores = 0;
  int64_t gpus = 0;
  int64_t memory = 0;

  Amounts operator+(const Amounts& more) const {
    return {cores + more.cores, gpus + more.gpus, memory + more.memory};
  }
  // Each amount stops at zero.
  Amounts operator-(const Amounts& less) const {
    const auto rest = [](int64_t all, int64_t part) { return all > part ? all - part : 0; };
    return {rest(cores, less.cores), rest(gpus, less.gpus), rest(memory, less.memory)};
  }
};

Amounts amounts_of(const Resources& some, const Topology& host);

// Whether an ancestor of the binding has the same owner.
bool lies_in_own(const Binding& binding, const Ledger& ledger);
// What a user's bindings hold, once `changed` has been put into the ledger. A child of the user's
// own binding adds nothing, and a suspended binding holds only its memory. Only the grants whose
// numbers are less than `below` count.
Amounts held_by(uid_t user, const Ledger& ledger, const Topology& host,
                std::span<const Binding> changed = {}, GrantNumber below = INT64_MAX);

// Only an amount that grows can pass its limit, so a user who is above a limit can still shrink.
bool is_within(const UserLimits& limits, const Amounts& before, const Amounts& after);
// Like is_within(), but gives the reason for a refusal.
Result<> check_within(const UserLimits& limits, uid_t user, const Amounts& before,
                      const Amounts& after);

// A request for all cores or all GPUs means as many as its user may have. This returns the
// resources that would take the planned binding past that limit, or nothing if its size is fixed.
Resources excess_of(const Binding& planned, const UserLimits& limits, const Amounts& held,
                    const Topology& host);

}  // namespace bindd
