#include "agent/service/site.h"

#include <algorithm>

#include "agent/base/file.h"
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

// A broken card may drop off the bus, and the agent must start all the same.
Result<> check_gpus_exist(std::string_view names, const Topology& host) {
  for (const std::string_view piece : split(names, ',')) {
    const std::string name = to_lower(trim(piece));
    const bool is_address = name.find_first_not_of("0123456789abcdef:.") == std::string::npos &&
                            name.find(':') < name.find('.') && name.find('.') != std::string::npos;
    const bool is_lost = is_address && find_devices(host, name).empty();
    if (!name.empty() && !is_lost && gpus_named(host, name).empty())
      return invalid(
          fmt::format("this host has no GPU {}; name one as gpu:0 or 0000:c1:00.0", quote(name)));
  }
  return Done{};
}

bool has_active_port(const Device& adapter) {
  if (adapter.port_states.empty()) return !adapter.is_down;
  return std::ranges::any_of(adapter.port_states, [](const std::string& path) {
    const Result<std::string> state = read_file(path);
    return state && (state->starts_with("4:") || *state == "up\n" || *state == "unknown\n");
  });
}

Result<> check_against(const Config& config, const HostState& state) {
  const Topology& found = *state.host.topology;
  const CpuSet cpus = found.cpus() | state.possible;
  BINDD_TRY(check_cpus_exist(config.reserved_cpus, cpus).context("reserved_cpus"));
  BINDD_TRY(
      check_cpus_exist(config.efficiency_cpus.value_or(CpuSet()), cpus).context("efficiency_cpus"));
  BINDD_TRY(check_gpus_exist(config.reserved_gpus, found).context("reserved_gpus"));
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
      withheld_(occupancy_.withheld()),
      withheld_gpus_(gpus_named(topology(), config_->reserved_gpus)),
      held_elsewhere_(state_.held_by_system) {
  held_elsewhere_.cpus |= state_.host.held;
  for (const int gpu : topology().gpus()) {
    if (topology().gpu(gpu).is_down) withheld_gpus_.insert(gpu);
  }
}

void Site::set_gpu_strangers(GpuStrangers found) {
  gpu_strangers_ = std::move(found);
  gpus_in_use_ = {};
  for (const GpuStranger& stranger : gpu_strangers_.strangers)
    gpus_in_use_ |= gpus_named(topology(), stranger.gpu);
}

const Devices& Site::working_adapters(Moment since, Moment now) const {
  constexpr Milliseconds kFreshFor = 1000;
  if (adapters_read_ >= std::max(since.since_boot, now.since_boot - kFreshFor)) return adapters_;
  adapters_read_ = now.since_boot;
  adapters_.clear();
  for (const Device& device : topology().devices()) {
    // An adapter without a name has no driver.
    if (device.kind != "gpu" && !device.names.empty() && has_active_port(device))
      adapters_.push_back(&device);
  }
  return adapters_;
}

const Occupancy& Site::with_held(const CpuSet& held) const {
  occupancy_.release(held_ - held);
  occupancy_.hold(held - held_);
  held_ = held;
  return occupancy_;
}

}  // namespace bindd
