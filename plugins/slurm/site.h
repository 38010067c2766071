// What the site set for this node: the plugin's arguments, and the adapters' part of bindd.json.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "agent/base/result.h"
#include "agent/client/client.h"
#include "agent/config/config.h"

namespace bindd::slurm {

// The `source` of every binding that the plugin makes.
inline constexpr std::string_view kSource = "slurm";

struct Site {
  // A bad argument or configuration file is logged, and the defaults stand in for it.
  static Site load(std::span<char*> arguments);

  Result<Client> connect() const { return Client::connect(socket, config.adapters.timeout); }
  // Whether `error` keeps a job or step from starting. If not, it runs unbound.
  bool stops_work(const Error& error, bool asked) const;

  std::string socket{kSystemSocket};
  std::string state_dir = "/run/bindd-slurm";
  Config config;
};

}  // namespace bindd::slurm
