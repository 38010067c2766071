#include "agent/tools/host_query.h"

#include "agent/discovery/discover.h"
#include "agent/service/report/answers.h"
#include "agent/service/report/queries.h"

namespace bindd::cli {

void HostQuery::declare(Flags& flags) {
  flags.add(kTopologyField, topology_);
  flags.add({"config", "FILE", "the site's settings for the host of -topology; by default none"},
            config_file_);
}

Result<> HostQuery::prepare(const Invocation& invocation) {
  invocation_ = &invocation;
  BINDD_ASSIGN(config_, config_file_ ? load_config(config_file_->string()) : default_config());
  return Done{};
}

Result<Agent*> HostQuery::agent() {
  if (config_file_) return invalid("-config needs -topology, since an agent has its own settings");
  if (!agent_) agent_ = invocation_->connect();
  Result<Agent>& agent = *agent_;
  BINDD_TRY(agent);
  return &*agent;
}

Result<const Site*> HostQuery::described(const std::string& source) {
  if (!described_ || source != source_) {
    HostState state;
    BINDD_ASSIGN(state.host, load_host(source).context("-topology"));
    BINDD_TRY(check_config(config_, state));
    described_.emplace(config_, std::move(state));
    source_ = source;
  }
  return &*described_;
}

Result<ExplainedPlacement> HostQuery::call(const PlaceCall& call,
                                           const std::optional<std::string>& source) {
  failure_.reset();
  if (!source && !topology_) {
    BINDD_ASSIGN(Agent* const connected, agent());
    Result<ExplainedPlacement> answer = connected->call(call);
    failure_ = connected->client().failure();
    return answer;
  }
  BINDD_ASSIGN(const Site* site, described(source ? *source : topology_->string()));
  auto [placement, stages] = preview(Ledger(), *site, {}, call, {});
  if (placement) return ExplainedPlacement{*std::move(placement), std::move(stages)};
  failure_ = Failure::of(placement.error());
  failure_->explain = std::move(stages);
  return placement.error();
}

Result<HostDescription> HostQuery::call(const TopologyCall& call) {
  if (topology_) {
    BINDD_ASSIGN(const Site* site, described(topology_->string()));
    return describe_topology(site->topology());
  }
  BINDD_ASSIGN(Agent* const connected, agent());
  return connected->call(call);
}

}  // namespace bindd::cli
