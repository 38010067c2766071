// Keeps a grant's processes from the GPUs of other jobs. A runtime counts only the GPUs that it can
// open, so the denial is fixed when the grant's cgroup gets its first process, and never changes.
// Where the kernel cannot be made to deny them, the job runs all the same, with a warning.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <utility>

#include "agent/enforce/controller.h"
#include "agent/enforce/hierarchy.h"
#include "agent/model/topology.h"
#include "cgroup/device_program.h"

namespace bindd {

class DeviceController : public Controller {
 public:
  explicit DeviceController(std::shared_ptr<const Topology> host) : host_(std::move(host)) {}

  Result<> apply(const Confinement& confinement) override;
  void remove(GrantNumber grant) override;
  void recover(const Confinement& confinement, std::span<const ProcessId> processes) override;
  void report(GrantNumber grant, Presence& presence) const override;

 protected:
  struct Denial {
    CgroupRecord cgroup;
    ino_t inode = 0;  // tells the cgroup from a later cgroup of the same name
    bool is_in_force = false;
    std::string failure;
  };

  // Each version of cgroups implements these three functions. `devices` may be empty.
  virtual Result<> impose(const CgroupRecord& cgroup, const DeviceNumbers& devices) = 0;
  virtual bool is_imposed(const CgroupRecord& cgroup) const = 0;
  virtual void lift(GrantNumber grant, const Denial& denial) = 0;

  std::map<GrantNumber, Denial> denials_;  // for each grant that has had a cgroup

 private:
  std::shared_ptr<const Topology> host_;
};

std::unique_ptr<Controller> make_device_controller_v2(std::shared_ptr<const Topology> host);
// `root` is the cpuset below which the agent makes its own.
std::unique_ptr<Controller> make_device_controller_v1(std::shared_ptr<const Topology> host,
                                                      const std::string& root);

// Fails if a scheduler or a container runtime decides on the devices of this cgroup.
Result<> check_devices_are_ours(const std::string& directory);

}  // namespace bindd
