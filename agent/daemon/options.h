// bindd's command line.
#pragma once

#include <optional>
#include <string>

#include "agent/base/result.h"
#include "agent/base/time_text.h"

namespace bindd {

struct Options {
  enum class Action { kServe, kCheckConfig, kHelp, kVersion };

  Action action = Action::kServe;
  std::string socket;
  std::string state_dir;
  std::string reservations_dir;
  std::optional<std::string> config;
  std::string topology;
  std::string enforce;
  std::string cgroup_root;
  bool user = false;
  std::optional<Milliseconds> idle_exit;
};

// For a flag that it cannot read, gflags prints the error and exits with 64.
Result<Options> parse_options(int argc, char** argv);
std::string usage();

}  // namespace bindd
