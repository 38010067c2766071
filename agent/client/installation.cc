#include "agent/client/installation.h"

#include <unistd.h>

#include <filesystem>

#include "agent/base/text.h"
#include "build_config.h"

namespace bindd {
namespace {

// Where the installation's prefix is now, judged by the directory that this program is in.
std::string present_prefix(std::string_view own) {
  for (std::string_view home : {BINDD_BINDIR, BINDD_LIBEXECDIR}) {
    if (!home.starts_with(BINDD_PREFIX)) continue;
    home.remove_prefix(std::string_view(BINDD_PREFIX).size());
    if (own.ends_with(home)) return std::string(own.substr(0, own.size() - home.size()));
  }
  return BINDD_PREFIX;
}

}  // namespace

Result<std::string> find_program(std::string_view name, std::string_view directory) {
  std::error_code unknown;
  const std::string own = std::filesystem::read_symlink("/proc/self/exe", unknown).parent_path();
  std::string moved(directory);
  if (directory.starts_with(BINDD_PREFIX)) {
    moved.replace(0, std::string_view(BINDD_PREFIX).size(), present_prefix(own));
  }
  for (const std::string& place : {own, moved, std::string(directory)}) {
    std::string path = fmt::format("{}/{}", place, name);
    if (!place.empty() && access(path.c_str(), X_OK) == 0) return path;
  }
  return Error{ErrorKind::kNotFound,
               fmt::format("the program {} is neither in {} nor in {}", name, own, moved)};
}

}  // namespace bindd
