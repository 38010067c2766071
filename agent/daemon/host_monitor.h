// The host that the agent manages, and the kernel's news of its CPUs.
#pragma once

#include "agent/base/file.h"
#include "agent/daemon/daemon.h"
#include "agent/service/site.h"

namespace bindd {

class HostMonitor {
 public:
  static Result<HostMonitor> open(const Options& options);

  const HostState& state() const { return state_; }
  // Readable when a device has changed. It is -1 for a described host, or without uevents.
  int fd() const { return uevents_.get(); }
  // Reads the pending uevents, and says whether any of them concerns CPUs.
  bool take_news();
  // Adds CPUs to a user's agent. Returns true if any CPU is new, and refresh() must then be called.
  bool add_own_cpus(const CpuSet& cpus);
  // Brings state() up to date.
  Result<> refresh();

 private:
  HostState state_;
  bool is_described_ = false;
  std::optional<CpuSet> own_cpus_;  // set only in a user's agent
  CpuSet seen_online_;
  UniqueFd uevents_;
};

}  // namespace bindd
