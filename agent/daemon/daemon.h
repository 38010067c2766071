// The running agent: its parts, its signals and its timers.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "agent/base/result.h"
#include "agent/base/time_text.h"

namespace bindd {

// What bindd's command line says.
struct Options {
  std::string socket;
  std::string state_dir;
  std::string reservations_dir;
  std::optional<std::string> config;
  std::string topology;
  std::string enforce;
  std::string cgroup_root;
  bool user = false;
  std::string beside;  // the socket of the agent whose grants this one stays off
  std::optional<Milliseconds> idle_exit;
};

// Validates the configuration against the host, and returns warnings.
Result<std::vector<std::string>> check_configuration(const Options& options);
// Serves calls until the agent is told to stop, or has been idle for `idle_exit`.
Result<> serve(const Options& options);

}  // namespace bindd
