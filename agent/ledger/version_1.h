// What releases 0.1 stored. Nothing else in the agent knows that format.
#pragma once

#include "agent/api/json.h"
#include "agent/base/clock.h"

namespace bindd {

// A stored holding of version 1, as version 2 has it. `now` dates the times that have only the wall
// clock. A malformed value is passed on, for the reader to refuse.
json::object from_version_1(json::object record, Moment now);

}  // namespace bindd
