// What releases 0.1 stored. Nothing else in the agent knows that format.
#pragma once

#include "agent/api/json.h"
#include "agent/base/clock.h"

namespace bindd {

// Converts a stored holding from version 1 to version 2. Version 1 has only wall times, and `now`
// relates them to the boot clock. A malformed value is passed on, for the reader to refuse.
json::object from_version_1(json::object record, Moment now);

}  // namespace bindd
