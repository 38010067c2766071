// Lending a job's CPUs out, and getting CPUs back. Each takes the whole tree or changes nothing.
#pragma once

#include "agent/service/keeper.h"

namespace bindd {

Result<> suspend(Keeper& keeper, GrantNumber grant, Now now);
// Each binding gets its own CPUs if they are free, and is otherwise placed anew and moved.
Result<> resume(const Site& site, Keeper& keeper, GrantNumber grant, Now now);

}  // namespace bindd
