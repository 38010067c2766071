#include "agent/daemon/gpu_fence.h"

#include <sys/stat.h>

#include <algorithm>
#include <functional>
#include <set>
#include <tuple>
#include <vector>

#include "agent/gpus/device_numbers.h"
#include "agent/service/plan/gpu_access.h"
#include "cgroup/cpuset.h"
#include "cgroup/device_controller.h"
#include "cgroup/systemd.h"
#include "cgroup/tenancy.h"

namespace bindd {
namespace {

// A cgroup's id is the number of its inode.
void add_cgroup_pass(const Hierarchy& hierarchy, const std::string& directory,
                     std::optional<DeviceNumbers> devices, DeviceRules& rules) {
  struct stat status{};
  if (stat(directory.c_str(), &status) != 0) return;
  const auto depth =
      std::ranges::count(hierarchy.mounted_path + directory.substr(hierarchy.mount.size()), '/');
  rules.passes.push_back({.cgroup = DevicePass::Cgroup{status.st_ino, static_cast<int>(depth)},
                          .devices = std::move(devices)});
}

// A scheduler decides on its jobs' GPUs itself, and its jobs must start while the agent is down.
void add_schedulers_passes(const Hierarchy& hierarchy, DeviceRules& rules) {
  for (const std::string& top : child_cgroups(hierarchy.mount)) {
    for (const std::string& directory :
         is_schedulers_cgroup(name_of(top)) ? std::vector{top} : child_cgroups(top)) {
      if (is_schedulers_cgroup(name_of(directory)))
        add_cgroup_pass(hierarchy, directory, std::nullopt, rules);
    }
  }
}

// A container that has joined a job stays in a cgroup of its runtime's, beside the job's cgroup.
void add_containers_passes(const Hierarchy& hierarchy, const Presence& presence,
                           const DeviceNumbers& devices, DeviceRules& rules) {
  std::set<std::string> containers;
  for (const ProcessId& process : presence.processes) {
    const std::optional<std::string> at = hierarchy.directory_of(process.pid);
    if (at && *at != presence.cgroup.directory && !check_devices_are_ours(*at))
      containers.insert(*at);
  }
  for (const std::string& container : containers)
    add_cgroup_pass(hierarchy, container, devices, rules);
}

}  // namespace

GpuFence::GpuFence(Service& service, const std::string& state_dir)
    : service_(service),
      hierarchy_(find_hierarchy()),
      name_(fmt::format("bindd_fence{:04x}", std::hash<std::string>()(state_dir) & 0xffff)) {
  service_.subscribe(*this);
  update();
}

void GpuFence::on_binding(const Event& /*event*/, const Binding& binding) {
  const Ledger& ledger = service_.ledger();
  if (!service_.site().config().gpu_fence) return;
  if (nearest_gpu_holder(ledger, binding) || is_under_scheduler(ledger, binding)) update();
}

void GpuFence::update() {
  const GpuSet fenced = fenced_gpus(service_.site());
  const Result<> done = fenced.empty() ? take_down() : put_up(fenced);
  service_.set_warning("gpu_fence", done ? "" : "gpu_fence: " + done.error().message);
}

Result<> GpuFence::put_up(const GpuSet& fenced) {
  if (!hierarchy_ || !hierarchy_->unified) {
    return Error{ErrorKind::kEnforcement,
                 "the fence needs cgroup v2; boot with systemd.unified_cgroup_hierarchy=1"};
  }
  const Ledger& ledger = service_.ledger();
  const Topology& host = service_.site().topology();
  const GpuDeviceNumbers numbers(host, "");
  DeviceRules rules{.denied = numbers.only_of(fenced), .passes = {{.user = 0}}};
  if (rules.denied.empty()) {
    BINDD_TRY(take_down());
    return Error{ErrorKind::kEnforcement, "no GPU has a device yet; load the GPUs' driver"};
  }
  add_schedulers_passes(*hierarchy_, rules);
  for (const auto& [grant, binding] : ledger.bindings()) {
    const std::string& cgroup = binding.presence.cgroup.directory;
    const bool is_schedulers = is_under_scheduler(ledger, binding);
    const Binding* holder = nearest_gpu_holder(ledger, binding);
    if (!holder && !is_schedulers) continue;
    const DeviceNumbers own = numbers.of(holder ? gpu_numbers(host, holder->gpus()) : GpuSet());
    if (!is_schedulers) add_containers_passes(*hierarchy_, binding.presence, own, rules);
    if (!cgroup.empty()) {
      add_cgroup_pass(*hierarchy_, cgroup, is_schedulers ? std::nullopt : std::optional(own),
                      rules);
    } else if (holder && binding.owner != 0) {
      // The kernel can tell the processes of a job without a cgroup only by their user.
      rules.passes.push_back({.user = binding.owner, .devices = own});
    }
  }
  if (rules == in_force_) return Done{};
  if (Result<> attached = attach_device_program(hierarchy_->mount, name_, rules); !attached) {
    // The earlier fence would keep a new holder from its own GPU.
    std::ignore = take_down();
    return attached;
  }
  in_force_ = std::move(rules);
  return Done{};
}

Result<> GpuFence::take_down() {
  in_force_.reset();
  return hierarchy_ && hierarchy_->unified ? detach_device_program(hierarchy_->mount, name_)
                                           : Done{};
}

void GpuFence::take_down_unless_restarting() {
  if (in_force_ && !is_own_unit_restarting()) std::ignore = take_down();
}

}  // namespace bindd
