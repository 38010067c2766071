#include "agent/service/offline.h"

#include "agent/service/offline_enforcers.h"
#include "agent/service/service.h"

namespace bindd {

OfflineAgent::OfflineAgent()
    : tracker_(std::make_unique<OfflineTracker>()),
      controller_(std::make_unique<OfflineController>()) {}
OfflineAgent::OfflineAgent(OfflineAgent&&) noexcept = default;
OfflineAgent& OfflineAgent::operator=(OfflineAgent&&) noexcept = default;
OfflineAgent::~OfflineAgent() = default;

Result<OfflineAgent> OfflineAgent::create(Host host, Config config) {
  HostState state{.host = std::move(host)};
  BINDD_TRY(check_config(config, state));
  config.verifier.reset();
  OfflineAgent agent;
  agent.service_ =
      std::make_unique<Service>(Site(std::move(config), std::move(state)), *agent.tracker_,
                                *agent.controller_, nullptr, [](Severity, const std::string&) {});
  return agent;
}

Reply OfflineAgent::call(std::string_view method, json::object parameters) {
  if (method == "Acquire") return to_reply(invalid("an offline agent holds nothing"));
  const Call call{.method = std::string(method), .parameters = std::move(parameters)};
  return std::get<Reply>(service_->handle(call, {}));
}

}  // namespace bindd
