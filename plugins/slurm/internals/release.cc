#include "plugins/slurm/internals/release.h"

#include <config.h>
#include <dlfcn.h>
#include <link.h>

#include <cstdio>
#include <cstring>

namespace bindd::slurm {
namespace {

// As text, so that strings(1) shows which Slurm a plugin suits.
const std::string& built_for() {
  static const char* volatile text = "built for Slurm " SLURM_MAJOR "." SLURM_MINOR "." SLURM_MICRO;
  static const std::string copy = text;
  return copy;
}

std::string running_slurm() {
  const unsigned version = running_slurm_version();
  char text[32];
  std::snprintf(text, sizeof text, "Slurm %u.%02u.%u", version >> 16, version >> 8 & 255,
                version & 255);
  return text;
}

}  // namespace

// Slurm has no function that tells its full version. But it loads its authentication plugin before
// any plugin of bindd, and accepts only one of exactly its own version.
std::uint32_t running_slurm_version() {
  const char* path = nullptr;
  dl_iterate_phdr(
      [](dl_phdr_info* object, size_t, void* found) {
        const char* name = std::strrchr(object->dlpi_name, '/');
        if (name == nullptr || std::strncmp(name, "/auth_", 6) != 0) return 0;
        *static_cast<const char**>(found) = object->dlpi_name;
        return 1;
      },
      static_cast<void*>(&path));
  void* plugin = path == nullptr ? nullptr : dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
  if (plugin == nullptr) return 0;
  const auto* version = static_cast<const std::uint32_t*>(dlsym(plugin, "plugin_version"));
  const std::uint32_t number = version == nullptr ? 0 : *version;
  dlclose(plugin);
  return number;
}

bool is_built_for_this_slurm() { return built_for() == "built for " + running_slurm(); }

std::string describe_other_slurm() { return built_for() + ", but this is " + running_slurm(); }

}  // namespace bindd::slurm
