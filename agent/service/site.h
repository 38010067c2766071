// The host as the site's configuration presents it to placement.
#pragma once

#include "agent/api/answers.h"
#include "agent/base/clock.h"
#include "agent/config/config.h"
#include "agent/model/allocation.h"
#include "agent/model/topology.h"
#include "agent/placement/devices/locality.h"
#include "agent/placement/occupancy.h"

namespace bindd {

struct HostState {
  Host host;
  CpuSet offline;
  CpuSet isolated;
  CpuSet possible;           // CPUs that the configuration may name besides the topology's own
  Resources held_by_system;  // for a user's agent: what the system's agent has granted
};

// Checks that the settings suit this host.
Result<> check_config(const Config& config, const HostState& state);

class Site {
 public:
  Site(Config config, HostState state);

  const Config& config() const { return *config_; }
  const HostState& state() const { return state_; }
  const Topology& topology() const { return occupancy_.topology(); }
  const CpuSet& withheld() const { return withheld_; }
  // The GPUs that the site reserves, or that are kept for a virtual machine.
  const GpuSet& withheld_gpus() const { return withheld_gpus_; }
  // The resources that are held outside this agent's ledger.
  const Resources& held_elsewhere() const { return held_elsewhere_; }
  // The processes that used a GPU without a grant when the driver was last asked, and their GPUs.
  const GpuStrangers& gpu_strangers() const { return gpu_strangers_; }
  const GpuSet& gpus_in_use() const { return gpus_in_use_; }
  void set_gpu_strangers(GpuStrangers found);
  // How many of this unit there are to grant, if no job held anything.
  int capacity(Unit unit) const { return occupancy_.capacity(unit); }
  CpuSet online() const { return topology().cpus() - state_.offline; }

  // The occupancy in which exactly `held` is held, which is valid until the next call. The cost
  // depends only on the difference from the previous call.
  const Occupancy& with_held(const CpuSet& held) const;
  // The network adapters that have an active port. Asking a port can take a millisecond, so an
  // answer is kept for a second, though never from before `since`.
  const Devices& working_adapters(Moment since, Moment now) const;

 private:
  std::shared_ptr<const Config> config_;  // shared, since a simulated cluster copies its sites
  HostState state_;
  mutable Occupancy occupancy_;
  mutable CpuSet held_;
  CpuSet withheld_;
  GpuSet withheld_gpus_;
  Resources held_elsewhere_;
  GpuStrangers gpu_strangers_;
  GpuSet gpus_in_use_;
  mutable Devices adapters_;
  mutable Milliseconds adapters_read_ = -1;
};

}  // namespace bindd
