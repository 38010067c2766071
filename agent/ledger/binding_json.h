// A binding as it is stored. Keys at their defaults are left out, and unknown keys are ignored.
#pragma once

#include "agent/ledger/binding.h"
#include "agent/protocol/json.h"

namespace bindd {

json::object to_record(const Binding& binding);
Result<Binding> from_record(const json::object& record);

}  // namespace bindd
