// A client that sends a call again, not knowing what became of it, gives it the same random id.
#pragma once

#include <cstdint>

namespace bindd {

using CallId = uint64_t;  // 0 is no id

}  // namespace bindd
