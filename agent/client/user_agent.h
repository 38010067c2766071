// The caller's own agent: one for each host, user and batch job, started on demand.
#pragma once

#include <string>

#include "agent/client/client.h"

namespace bindd {

// Whether the system's agent stands in for the caller's own: it has bound the caller, or it would.
bool serves_caller(Client& system_agent);

// The socket of the caller's own agent. This makes its directory, and checks that only the caller
// can use it.
Result<std::string> user_agent_socket();

// Connects to the agent, and starts it if nobody listens. The new agent grants nothing that the
// agent at `system_socket` holds. `until` is on the monotonic clock.
Result<Client> connect_user_agent(const std::string& socket, const std::string& system_socket,
                                  Milliseconds until);

}  // namespace bindd
