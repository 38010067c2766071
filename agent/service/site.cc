#include "agent/service/site.h"

#include "agent/base/text.h"

namespace bindd {
namespace {

std::shared_ptr<const Topology> site_topology(const Config& config, const HostState& state) {
  if (!config.efficiency_cpus) return state.host.topology;
  return with_efficiency_cpus(*state.host.topology, *config.efficiency_cpus);
}

Result<> check_cpus_exist(const CpuSet& cpus, const CpuSet& host) {
  if (host.contains(cpus)) return Done{};
  return invalid(fmt::format("this host has no CPU {}; it has {}", cpus - host, host));
}

Result<> check_against(const Config& config, const HostState& state) {
  const Topology& found = *state.host.topology;
  const CpuSet cpus = found.cpus() | state.possible;
  BINDD_TRY(check_cpus_exist(config.reserved_cpus, cpus).context("reserved_cpus"));
  BINDD_TRY(
      check_cpus_exist(config.efficiency_cpus.value_or(CpuSet()), cpus).context("efficiency_cpus"));
  if (config.filter.empty()) return Done{};
  return check_site_filter(*site_topology(config, state), config.filter).context("filter");
}

}  // namespace

Result<> check_config(const Config& config, const HostState& state) {
  const Result<> checked = check_against(config, state);
  if (!checked) return Error{ErrorKind::kConfig, checked.error().message};
  return Done{};
}

Site::Site(Config config, HostState state)
    : config_(std::make_shared<const Config>(std::move(config))),
      state_(std::move(state)),
      occupancy_(site_topology(*config_, state_), {.offline = state_.offline,
                                                   .isolated = state_.isolated,
                                                   .reserved = config_->reserved_cpus,
                                                   .filter = config_->filter,
                                                   .cores_per_gpu = config_->cores_per_gpu}),
      withheld_(occupancy_.withheld()) {}

const Occupancy& Site::with_held(const CpuSet& held) const {
  occupancy_.release(held_ - held);
  occupancy_.hold(held - held_);
  held_ = held;
  return occupancy_;
}

}  // namespace bindd
