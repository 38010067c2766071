// For hosts that exist only on paper: it touches no kernel state, and no grant has a process.
#pragma once

#include <memory>

#include "agent/enforce/enforcer.h"

namespace bindd {

std::unique_ptr<Enforcer> make_null_enforcer();

}  // namespace bindd
