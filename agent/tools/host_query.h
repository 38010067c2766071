// Makes calls that need no state. The agent answers them for this host. For a host that -topology
// describes, the agent's code answers them inside this program.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "agent/cli/invocation.h"
#include "agent/service/site.h"

namespace bindd::cli {

inline constexpr Field kTopologyField{
    "topology", "SOURCE", "an hwloc XML file, a topology string or synthetic:DESCRIPTION"};

class HostQuery {
 public:
  void declare(Flags& flags);
  // Call this first. A described host gets the settings of -config, and never this host's settings.
  Result<> prepare(const Invocation& invocation);

  // `source` describes the host, in place of -topology. The host is kept for the next call.
  Result<ExplainedPlacement> call(const PlaceCall& call,
                                  const std::optional<std::string>& source = {});
  Result<HostDescription> call(const TopologyCall& call);
  // The details of the last call's error.
  const std::optional<Failure>& failure() const { return failure_; }

 private:
  Result<Agent*> agent();
  Result<const Site*> described(const std::string& source);

  std::optional<Path> topology_;
  std::optional<Path> config_file_;

  const Invocation* invocation_ = nullptr;
  Config config_;
  std::optional<Result<Agent>> agent_;
  std::string source_;
  std::optional<Site> described_;
  std::optional<Failure> failure_;
};

}  // namespace bindd::cli
