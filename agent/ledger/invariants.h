// What must hold of a ledger, whatever planned its change.
#pragma once

#include "agent/base/result.h"
#include "agent/ledger/ledger.h"
#include "agent/model/topology.h"

namespace bindd {

// What the binding has that its parent or its reservation lacks.
Resources outside_parent(const Ledger& ledger, const Binding& binding);
// The units that both siblings have, although neither may share them with the other.
Resources double_booked(const Binding& one, const Binding& other);

// Checks a change that `ledger` has just taken, by the change that undoes it: nothing has gained a
// second owner, and each child lies inside its parent. Giving resources up never fails.
Result<> check_invariants(const Ledger& ledger, const Transaction& undo, const Topology& host);

}  // namespace bindd
