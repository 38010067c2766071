#include "agent/tools/inquiry.h"

#include "agent/cli/flags.h"
#include "agent/discovery/discover.h"

namespace bindd::cli {

Result<Inquiry> Inquiry::from_flags() {
  if (!given("config")) return Inquiry(default_config());
  BINDD_ASSIGN(Config config, load_config(FLAGS_config));
  return Inquiry(std::move(config));
}

Result<json::object> Inquiry::ask(const std::optional<std::string>& source, std::string_view method,
                                  json::object parameters) {
  error_parameters_.clear();
  if (!source) return ask_agent(method, std::move(parameters));
  BINDD_TRY(describe(*source));
  Reply reply = described_->call(method, std::move(parameters));
  if (reply.error.empty()) return std::move(reply.parameters);
  error_parameters_ = reply.parameters;
  return to_error(reply);
}

Result<json::object> Inquiry::ask_agent(std::string_view method, json::object parameters) {
  if (given("config")) return invalid("-config is for a -topology; an agent has its own settings");
  if (!agent_) agent_ = Agent::connect();
  Result<Agent>& agent = *agent_;
  BINDD_TRY(agent);
  Result<json::object> answer = agent->call(method, std::move(parameters));
  if (!answer) error_parameters_ = agent->client().error_parameters();
  return answer;
}

Result<> Inquiry::describe(const std::string& source) {
  if (described_ && source == source_) return Done{};
  BINDD_ASSIGN(Host host, load_host(source).context("-topology"));
  BINDD_ASSIGN(OfflineAgent agent, OfflineAgent::create(std::move(host), config_));
  described_.emplace(std::move(agent));
  source_ = source;
  return Done{};
}

std::optional<std::string> topology_flag() {
  return given("topology") ? std::optional(FLAGS_topology) : std::nullopt;
}

}  // namespace bindd::cli
