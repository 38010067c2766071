#include "agent/tools/host_query.h"

#include "agent/discovery/discover.h"

namespace bindd::cli {

void HostQuery::declare(Flags& flags) {
  flags.add(kTopologyField, topology_);
  flags.add({"config", "FILE", "settings for the -topology; by default none"}, config_file_);
}

Result<> HostQuery::prepare(const Invocation& invocation) {
  invocation_ = &invocation;
  BINDD_ASSIGN(config_, config_file_ ? load_config(config_file_->string()) : default_config());
  return Done{};
}

Result<Agent*> HostQuery::agent() {
  if (config_file_) return invalid("-config is for a -topology; an agent has its own settings");
  if (!agent_) agent_ = invocation_->connect();
  Result<Agent>& agent = *agent_;
  BINDD_TRY(agent);
  return &*agent;
}

Result<json::object> HostQuery::call_offline(const std::string& source, std::string_view method,
                                             std::string_view parameters) {
  if (!described_ || source != source_) {
    BINDD_ASSIGN(Host host, load_host(source).context("-topology"));
    BINDD_ASSIGN(described_, OfflineAgent::create(std::move(host), config_));
    source_ = source;
  }
  BINDD_ASSIGN(json::object object, parse_json_object(parameters));
  Reply reply = described_->call(method, std::move(object));
  if (reply.error.empty()) return std::move(reply.parameters);
  BINDD_ASSIGN(failure_, decode_answer<Failure>(reply.parameters));
  return to_error(reply);
}

}  // namespace bindd::cli
