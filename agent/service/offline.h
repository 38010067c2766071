// An agent for a described host that lives inside its caller and holds nothing: the same code
// answers `bindctl place -topology` as answers the socket.
#pragma once

#include "agent/service/report/queries.h"

namespace bindd {

class OfflineAgent {
 public:
  // The configuration's verifier is not run.
  static Result<OfflineAgent> create(Host host, Config config = default_config());

  Preview place(const PlaceCall& call) const;
  HostDescription topology() const;

 private:
  explicit OfflineAgent(Site site) : site_(std::move(site)) {}

  Site site_;
};

}  // namespace bindd
