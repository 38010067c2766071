// What a command line holds for any verb: its operands, and the flags that choose the agent.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "agent/cli/flags.h"
#include "agent/client/agent.h"

namespace bindd::cli {

// Prints why the next call waits, if standard error is a terminal.
void explain_waiting(Agent& agent);

struct Invocation {
  std::vector<std::string> operands;
  std::optional<Path> socket;
  bool user = false;
  std::optional<Milliseconds> deadline;
  bool help = false;
  bool version = false;

  // Adds the flags that every verb has.
  void declare(Flags& flags);

  std::string socket_path() const { return socket ? socket->string() : default_socket_path(); }
  Result<Agent> connect() const;
  // Checks the call, which needs no agent, then connects and makes it.
  template <typename Call>
  Result<typename Call::Answer> call(const Call& call) const {
    if constexpr (requires { call.check(); }) BINDD_TRY(call.check());
    BINDD_ASSIGN(Agent agent, connect());
    if constexpr (requires { call.wait; }) {
      if (call.wait) explain_waiting(agent);
    }
    return agent.call(call);
  }
};

// Rows that several verbs have.
inline constexpr Field kConfigField{
    "config", "FILE", "the site's settings; by default $BINDD_CONFIG, or else the system's file"};
// Returns -config, or else $BINDD_CONFIG. No path means the system's file.
std::optional<std::string> config_path(const std::optional<Path>& flag);

}  // namespace bindd::cli
