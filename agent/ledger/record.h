// A holding as it is stored. Keys at their defaults are left out, and unknown keys are ignored.
// Memory nodes are not stored, as they follow from the CPUs.
#pragma once

#include "agent/api/json.h"
#include "agent/ledger/ledger.h"

namespace bindd {

json::object to_record(const Binding& binding);
json::object to_record(const Reservation& reservation);
json::value to_record(const Receipt& receipt);

// Each adds what it reads to `change`. `now` dates the records that have only the wall clock. A
// binding's `parent` may yet turn out to be its reservation.
Result<> read_holding(const json::value& record, Moment now, Change& change);
Result<> read_receipt(const json::value& record, Change& change);

}  // namespace bindd
