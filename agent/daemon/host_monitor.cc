#include "agent/daemon/host_monitor.h"

#include <linux/netlink.h>
#include <sys/socket.h>

#include <array>
#include <cerrno>

#include "agent/discovery/discover.h"
#include "agent/enforce/affinity.h"
#include "agent/enforce/host_cpus.h"

namespace bindd {
namespace {

UniqueFd listen_for_uevents() {
  constexpr unsigned kFromTheKernel = 1;
  UniqueFd uevents(
      socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_KOBJECT_UEVENT));
  const sockaddr_nl address{.nl_family = AF_NETLINK, .nl_groups = kFromTheKernel};
  if (bind(uevents.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) {
    uevents.reset();
  }
  return uevents;
}

CpuSet present_cpus() {
  const Result<std::string> list = read_file("/sys/devices/system/cpu/present");
  const Result<CpuSet> cpus = CpuSet::parse(list ? *list : "");
  return cpus ? *cpus : CpuSet();
}

}  // namespace

Result<HostMonitor> HostMonitor::open(const Options& options) {
  HostMonitor monitor;
  if (!options.topology.empty()) {
    monitor.is_described_ = true;
    BINDD_ASSIGN(monitor.state_.host, load_host(options.topology));
    return monitor;
  }
  if (options.user) {
    BINDD_ASSIGN(monitor.own_cpus_, affinity_of(0));
  }
  // Listen first, so that no change falls between the look and the news.
  monitor.uevents_ = listen_for_uevents();
  BINDD_TRY(monitor.refresh());
  return monitor;
}

bool HostMonitor::take_news() {
  bool concerns_us = false;
  std::array<char, 256> start;  // a message begins ACTION@PATH
  while (true) {
    const ssize_t count = recv(fd(), start.data(), start.size(), 0);
    // If news was lost, it may have been ours.
    if (count < 0) return concerns_us || errno == ENOBUFS;
    const std::string_view text(start.data(), count);
    concerns_us |= text.find("@/devices/system/cpu/") != std::string_view::npos;
    // At a boot the GPUs' driver may come after the agent, and the GPU fence needs its devices.
    concerns_us |= state_.host.topology->gpu_count() > 0 &&
                   (text.starts_with("bind@/devices/pci") ||
                    (text.starts_with("add@") && text.find("/drm/") != std::string_view::npos));
  }
}

bool HostMonitor::add_own_cpus(const CpuSet& cpus) {
  if (!own_cpus_ || own_cpus_->contains(cpus)) return false;
  *own_cpus_ |= cpus;
  seen_online_ = {};
  return true;
}

Result<> HostMonitor::refresh() {
  if (is_described_) return Done{};
  const CpuSet online = online_cpus();
  std::shared_ptr<const Topology>& topology = state_.host.topology;
  if (!topology || !seen_online_.contains(online)) {
    BINDD_ASSIGN(const auto seen, discover_this_host(own_cpus_));
    topology = topology ? merge_topologies(*topology, *seen) : seen;
    seen_online_ |= own_cpus_ ? online : seen->cpus();
  }
  state_.offline = topology->cpus() - online;
  // A user who was started on isolated CPUs was meant to have them.
  state_.isolated = own_cpus_ ? CpuSet() : isolated_cpus();
  state_.possible = present_cpus();
  return Done{};
}

}  // namespace bindd
