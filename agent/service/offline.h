// An agent for a described host that lives inside its caller and holds nothing: the same code
// answers `bindctl place -topology` as answers the socket.
#pragma once

#include <memory>
#include <string_view>

#include "agent/api/varlink.h"
#include "agent/config/config.h"
#include "agent/model/topology.h"

namespace bindd {

class Controller;
class ProcessTracker;
class Service;

class OfflineAgent {
 public:
  // The configuration's verifier is not run.
  static Result<OfflineAgent> create(Host host, Config config = default_config());
  OfflineAgent(OfflineAgent&&) noexcept;
  OfflineAgent& operator=(OfflineAgent&&) noexcept;
  ~OfflineAgent();

  // "Place" or "Topology", with the method's own parameters. to_error() reads a failed reply.
  Reply call(std::string_view method, json::object parameters);

 private:
  OfflineAgent();

  std::unique_ptr<ProcessTracker> tracker_;
  std::unique_ptr<Controller> controller_;
  std::unique_ptr<Service> service_;
};

}  // namespace bindd
