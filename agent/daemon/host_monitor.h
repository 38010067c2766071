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
  // Readable when a device has changed; -1 for a described host, or if the kernel will not tell.
  int fd() const { return uevents_.get(); }
  // Reads the news, and says whether any of it concerns CPUs.
  bool take_news();
  // For a user's agent. If any of them is new, it says so, and refresh() is due.
  bool add_own_cpus(const CpuSet& cpus);
  // Brings state() up to date.
  Result<> refresh();

 private:
  HostState state_;
  bool is_described_ = false;
  std::optional<CpuSet> own_cpus_;  // of a user's agent
  CpuSet seen_online_;
  UniqueFd uevents_;
};

}  // namespace bindd
