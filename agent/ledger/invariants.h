// The rules that a ledger must obey, whichever plan changed it.
#pragma once

#include "agent/base/result.h"
#include "agent/ledger/ledger.h"
#include "agent/model/topology.h"

namespace bindd {

// What the binding has that its parent or its reservation lacks.
Resources outside_parent(const Ledger& ledger, const Binding& binding);
// The units that two siblings both hold although they may not share them.
Resources double_booked(const Binding& one, const Binding& other);

// Checks the change that `ledger` has just taken, given the transaction that undoes it. No unit may
// gain a second owner, and each child must lie inside its parent. Giving up resources never fails.
Result<> check_invariants(const Ledger& ledger, const Transaction& undo, const Topology& host);

}  // namespace bindd
