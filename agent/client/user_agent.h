// The caller's own agent: one for each host, user and batch job, started on demand.
#pragma once

#include <string>

#include "agent/client/client.h"

namespace bindd {

// The socket of that agent. This makes its directory, and checks that only the caller can use it.
Result<std::string> user_agent_socket();

// Connects to the agent, and starts it if nobody listens. `until` is on the monotonic clock.
Result<Client> connect_user_agent(const std::string& socket, Milliseconds until);

}  // namespace bindd
