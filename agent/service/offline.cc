#include "agent/service/offline.h"

#include "agent/service/report/answers.h"

namespace bindd {

Result<OfflineAgent> OfflineAgent::create(Host host, Config config) {
  HostState state{.host = std::move(host)};
  BINDD_TRY(check_config(config, state));
  return OfflineAgent(Site(std::move(config), std::move(state)));
}

Preview OfflineAgent::place(const PlaceCall& call) const {
  return preview(Ledger(), site_, {}, call, {});
}

HostDescription OfflineAgent::topology() const { return describe_topology(site_.topology()); }

}  // namespace bindd
