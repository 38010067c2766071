#include "agent/tools/describe_host.h"

#include <unistd.h>

#include <array>
#include <climits>

#include "agent/base/text.h"
#include "agent/discovery/discover.h"
#include "agent/enforce/host_cpus.h"
#include "agent/service/site.h"

namespace bindd::cli {

std::string short_host_name() {
  std::array<char, HOST_NAME_MAX + 1> name{};
  gethostname(name.data(), name.size() - 1);
  return std::string(split(name.data(), '.').front());
}

Result<NodeDescription> describe_host(std::string nodes, const Config& config,
                                      const std::optional<Path>& source) {
  HostState state;
  if (source) {
    BINDD_ASSIGN(state.host, load_host(source->string()).context("-topology"));
    BINDD_TRY(check_config(config, state));
  } else {
    BINDD_ASSIGN(state.host.topology, discover_this_host());
    state.isolated = isolated_cpus();
  }
  return NodeDescription::of(std::move(nodes), Site(config, std::move(state)).with_held({}));
}

}  // namespace bindd::cli
