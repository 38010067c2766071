// The caller's own agent: one for each host, user and batch job, started on demand.
#pragma once

#include <string>

#include "agent/client/client.h"

namespace bindd {

// Where that agent listens. Its directory is made, and checked to be the caller's alone.
Result<std::string> user_agent_socket();

// Connects to it, after starting it if nobody listens. `until` is on the monotonic clock.
Result<Client> connect_user_agent(const std::string& socket, Milliseconds until);

}  // namespace bindd
