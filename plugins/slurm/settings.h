// What the site set for this node: the plugin's arguments, and bindd.json.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "agent/client/adapter.h"
#include "agent/config/config.h"

namespace bindd::slurm {

// The `source` of the bindings of jobs and steps.
inline constexpr std::string_view kSource = "slurm";

// Which jobs get their request and CPUs written into their AdminComment.
enum class Recording { kNone, kRequests, kAll };

struct Settings {
  // A bad argument or configuration file is logged, and the defaults are used instead.
  static Settings load(std::span<char*> arguments);

  Adapter adapter(std::string_view source = kSource) const {
    return {std::string(source), config, socket};
  }

  std::string socket{kSystemSocket};
  std::string state_dir = "/run/bindd-slurm";
  Recording record = Recording::kNone;
  Config config;
};

}  // namespace bindd::slurm
