// Questions that need no state: the agent answers them for this host, and the same code inside
// this program for a described one.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "agent/cli/agent.h"
#include "agent/service/offline.h"

namespace bindd::cli {

class Inquiry {
 public:
  // Described hosts get the settings of -config, and never this host's.
  static Result<Inquiry> from_flags();

  // `source` describes the host; without it the agent is asked. Both are kept for the next call.
  Result<json::object> ask(const std::optional<std::string>& source, std::string_view method,
                           json::object parameters);
  // The parameters of the last call's error.
  const json::object& error_parameters() const { return error_parameters_; }

 private:
  explicit Inquiry(Config config) : config_(std::move(config)) {}
  Result<json::object> ask_agent(std::string_view method, json::object parameters);
  Result<> describe(const std::string& source);

  Config config_;
  std::optional<Result<Agent>> agent_;
  std::string source_;
  std::optional<OfflineAgent> described_;
  json::object error_parameters_;
};

// -topology, if it was given.
std::optional<std::string> topology_flag();

}  // namespace bindd::cli
