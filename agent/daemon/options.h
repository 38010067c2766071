// What bindd's command line says.
#pragma once

#include <optional>
#include <string>

#include "agent/base/time_text.h"

namespace bindd {

struct Options {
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

}  // namespace bindd
