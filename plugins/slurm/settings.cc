#include "plugins/slurm/settings.h"

#include <optional>

#include "agent/base/text.h"
#include "plugins/slurm/spank_api.h"

namespace bindd::slurm {

Settings Settings::load(std::span<char*> arguments) {
  Settings settings;
  std::optional<std::string> config_path;
  for (const std::string_view argument : arguments) {
    const std::string value(argument.substr(argument.find('=') + 1));
    if (argument.starts_with("socket=")) {
      settings.socket = value;
    } else if (argument.starts_with("state_dir=")) {
      settings.state_dir = value;
    } else if (argument.starts_with("config=")) {
      config_path = value;
    } else if (argument == "record=requests" || argument == "record=all") {
      settings.record = value == "all" ? Recording::kAll : Recording::kRequests;
    } else {
      log_error(
          fmt::format("plugstack.conf: {} is not one of socket=PATH, config=FILE, state_dir=DIR, "
                      "record=requests and record=all",
                      quote(argument)));
    }
  }
  if (Result<Config> config = load_config(config_path)) {
    settings.config = *std::move(config);
  } else {
    log_error(fmt::format("{}; using the defaults", config.error().message));
  }
  return settings;
}

}  // namespace bindd::slurm
