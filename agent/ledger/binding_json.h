// A binding as it is stored. Keys at their defaults are left out, and unknown keys are ignored.
#pragma once

#include "agent/api/json.h"
#include "agent/ledger/binding.h"

namespace bindd {

json::object to_record(const Binding& binding);
Result<Binding> from_record(const json::object& record);

}  // namespace bindd
