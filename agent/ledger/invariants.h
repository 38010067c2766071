// What must hold of a ledger, whatever planned its change.
#pragma once

#include "agent/base/result.h"
#include "agent/ledger/ledger.h"

namespace bindd {

// Whether one scheduler chose both sets, and said that they may share CPUs.
bool may_share(const Binding& binding, const Binding& sibling);
// A scheduler may give one GPU to several jobs, and a step that merely has its job's GPUs keeps no
// other step from them.
bool may_share_gpus(const Binding& binding, const Binding& sibling);
bool double_books_gpus(const Binding& binding, const Binding& sibling);

// Checks a change that `ledger` has just taken, by the change that undoes it: no CPU has gained a
// second owner, and each child lies inside its parent. Giving CPUs up never fails.
Result<> check_invariants(const Ledger& ledger, const Change& undo);

}  // namespace bindd
