// bindd's SPANK plugin as a site has installed it.
#pragma once

#include <compare>
#include <optional>
#include <string>

#include "agent/base/result.h"

namespace bindd::cli {

inline constexpr std::string_view kSpankPlugin = "spank_bindd.so";

// A major release of Slurm, such as 24.11.
struct SlurmRelease {
  int year = 0;
  int month = 0;

  auto operator<=>(const SlurmRelease&) const = default;
  std::string to_string() const;
};

// The plugin's path, if plugstack.conf or one of its included files names the plugin.
Result<std::optional<std::string>> find_in_plugstack(const std::string& path);
// The release that the plugin was built for. The file is read and not loaded.
Result<SlurmRelease> release_of_plugin(const std::string& path);

}  // namespace bindd::cli
