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

// Each listed id is exact. bindctl has judged the text that they came from.
Reconciliation reconcile(const Ledger& ledger, uid_t caller, const ReconcileCall& call, Moment now);

}  // namespace bindd
