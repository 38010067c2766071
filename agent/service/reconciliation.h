// A scheduler's list of its live jobs, held against the ledger.
#pragma once

#include <vector>

#include "agent/api/messages.h"
#include "agent/ledger/ledger.h"

namespace bindd {

struct Reconciliation {
  Reconciled answer;
  std::vector<GrantNumber> dead;
};

// It is kInvalid if the list may have been meant to name a job that it would end.
Result<Reconciliation> reconcile(const Ledger& ledger, uid_t caller, const ReconcileCall& call,
                                 Moment now);

}  // namespace bindd
