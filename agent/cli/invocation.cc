#include "agent/cli/invocation.h"

#include <unistd.h>

#include "agent/base/environment.h"
#include "agent/cli/output.h"

namespace bindd::cli {

void explain_waiting(Agent& agent) {
  if (isatty(STDERR_FILENO) != 1) return;
  agent.on_waiting([](const WaiterInfo& waiter) {
    warn(fmt::format("job {} is number {} in the queue: {}", waiter.job, waiter.place,
                     waiter.reason));
  });
}

void Invocation::declare(Flags& flags) {
  flags.add({"socket", "PATH",
             "the agent's socket; by default $BINDD_SOCKET, or else the system agent's"},
            socket);
  flags.add({"user", "", "use your own agent, and start it if need be"}, user);
  flags.add(duration_field("deadline", "how long to wait for the agent (10)"), deadline);
  flags.add({"json", "", "print one JSON object, for a refusal or an error too"}, prints_json);
  flags.add({"long", "", "on a terminal, show long topology strings too"}, prints_long);
  flags.add({"help", "", "show this help"}, help);
  flags.add({"version", "", "show the version"}, version);
}

Result<Agent> Invocation::connect() const {
  if (deadline == 0) return invalid("-deadline: more than 0 seconds are needed");
  const std::string path = socket_path();
  if (path.empty()) return invalid("-socket: the path is empty");
  Result<Agent> agent = Agent::connect({path, user, deadline});
  if (agent || user || access(path.c_str(), F_OK) == 0) return agent;
  return Error{agent.error().kind,
               agent.error().message + "; start bindd, or use -user for your own agent"};
}

std::optional<std::string> config_path(const std::optional<Path>& flag) {
  if (flag) return flag->string();
  const std::string_view path = environment("BINDD_CONFIG");
  return path.empty() ? std::nullopt : std::optional<std::string>(path);
}

}  // namespace bindd::cli
