#include "cgroup/device_controller.h"

#include <sys/stat.h>

#include <algorithm>
#include <tuple>

#include "agent/base/text.h"
#include "agent/gpus/device_numbers.h"
#include "agent/ledger/binding.h"
#include "cgroup/tenancy.h"

namespace bindd {
namespace {

// 0 if there is no such cgroup.
ino_t inode_of(const CgroupRecord& cgroup) {
  struct stat status{};
  if (!cgroup.directory.empty()) stat(cgroup.directory.c_str(), &status);
  return status.st_ino;
}

class BpfDeviceController final : public DeviceController {
 public:
  using DeviceController::DeviceController;

 private:
  Result<> impose(const CgroupRecord& cgroup, const DeviceNumbers& devices) override {
    // A job that holds every GPU gets a program too, which tells the next agent that the job is
    // confined. A program must deny something, and no device has the number 0.
    return attach_device_program(cgroup.directory, kGrantProgram,
                                 {devices.empty() ? DeviceNumbers{0} : devices});
  }
  bool is_imposed(const CgroupRecord& cgroup) const override {
    return has_device_program(cgroup.directory, kGrantProgram);
  }
  // The program on a cgroup of the agent's own ends with that cgroup.
  void lift(GrantNumber /*grant*/, const Denial& denial) override {
    if (denial.is_in_force && denial.cgroup.in_place && inode_of(denial.cgroup) == denial.inode)
      std::ignore = detach_device_program(denial.cgroup.directory, kGrantProgram);
  }
};

}  // namespace

Result<> check_devices_are_ours(const std::string& directory) {
  for (const std::string_view name : split(directory, '/')) {
    if (name.starts_with(kGrantPrefix)) continue;
    if (const auto manager = manager_of(name)) {
      return Error{ErrorKind::kEnforcement,
                   fmt::format("{} decides on the devices of {}", *manager, printable(directory))};
    }
  }
  return Done{};
}

Result<> DeviceController::apply(const Confinement& confinement) {
  const CgroupRecord& cgroup = confinement.cgroup;
  const ino_t inode = inode_of(cgroup);
  if (inode == 0) return Done{};
  Denial& denial = denials_[confinement.grant];
  if (denial.inode == inode) {
    follow_processes(confinement.grant);
    return Done{};
  }
  lift(confinement.grant, denial);
  denial = {cgroup, inode};
  if (!confinement.denied_gpus || !check_devices_are_ours(cgroup.directory)) return Done{};

  GpuSet denied;
  for (const int gpu : host_->gpus()) {
    if (std::ranges::count(*confinement.denied_gpus, host_->gpu(gpu).id()) > 0) denied.insert(gpu);
  }
  // The driver is asked each time, since it may be loaded after the agent starts.
  const GpuDeviceNumbers numbers(*host_, "");
  const DeviceNumbers devices = numbers.only_of(denied);
  if (numbers.of(denied.empty() ? host_->gpus() : denied).empty()) return Done{};
  const Result<> imposed = impose(cgroup, devices);
  denial.is_in_force = static_cast<bool>(imposed);
  if (!imposed) denial.failure = imposed.error().message;
  return Done{};
}

void DeviceController::remove(GrantNumber grant) {
  if (const auto denial = denials_.extract(grant)) lift(grant, denial.mapped());
}

// A job that runs without a denial stays so, as its variable counts the GPUs that it can open now.
void DeviceController::recover(const Confinement& confinement,
                               std::span<const ProcessId> /*processes*/) {
  const CgroupRecord& cgroup = confinement.cgroup;
  Denial& denial = denials_[confinement.grant];
  if (const ino_t inode = inode_of(cgroup); inode != 0)
    denial = {cgroup, inode, is_imposed(cgroup)};
}

void DeviceController::report(GrantNumber grant, Presence& presence) const {
  const auto denial = denials_.find(grant);
  if (denial == denials_.end()) return;
  // The processes may have failed to enter the cgroup that was made ready for them.
  presence.denies_gpus =
      denial->second.is_in_force && presence.cgroup.directory == denial->second.cgroup.directory;
  if (presence.warning.empty() && !denial->second.failure.empty())
    presence.warning = "only a variable keeps the job from other GPUs: " + denial->second.failure;
}

std::unique_ptr<Controller> make_device_controller_v2(std::shared_ptr<const Topology> host) {
  return std::make_unique<BpfDeviceController>(std::move(host));
}

}  // namespace bindd
