// Compares a scheduler's list of its live jobs with the ledger.
#pragma once

#include <vector>

#include "agent/api/messages.h"
#include "agent/ledger/ledger.h"

namespace bindd {

struct Reconciliation {
  Reconciled answer;
  std::vector<GrantNumber> dead;
};

// Each listed id is taken literally. bindctl has already checked the text of the list.
Reconciliation reconcile(const Ledger& ledger, uid_t caller, const ReconcileCall& call, Moment now);

}  // namespace bindd
