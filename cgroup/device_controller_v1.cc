// On cgroup v1 devices have a hierarchy of their own, in which the processes of a grant's cpuset
// must be moved too. Each process goes into a new cgroup below the one that it is in, and so keeps
// every restriction that it had.
#include <libcgroup.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <set>
#include <tuple>

#include "agent/base/text.h"
#include "agent/enforce/process.h"
#include "cgroup/cpuset.h"
#include "cgroup/device_controller.h"
#include "cgroup/tenancy.h"

namespace bindd {
namespace {

// On the grant's cpuset. It lists the denied devices: "226:1 226:129".
constexpr std::string_view kDeniedLabel = "denied_devices";
// A job that forks faster than it can be moved must not keep the agent busy.
constexpr int kMostRounds = 8;

class ListDeviceController final : public DeviceController {
 public:
  ListDeviceController(std::shared_ptr<const Topology> host, std::string mount, std::string prefix)
      : DeviceController(std::move(host)), mount_(std::move(mount)), prefix_(std::move(prefix)) {
    if (mount_.empty()) return;
    for (const std::string& directory : cgroup_subtree(mount_)) {
      if (!name_of(directory).starts_with(prefix_) || remove_cgroup(directory)) continue;
      const auto grant = parse_integer(name_of(directory).substr(prefix_.size()), 1, INT64_MAX);
      if (grant) made_[*grant].insert(directory);
    }
  }

  void follow_processes(GrantNumber grant) override {
    const auto found = denials_.find(grant);
    if (found == denials_.end() || found->second.inode == 0) return;
    Denial& denial = found->second;
    if (made_.empty() && !denial.is_in_force) return;
    if (const Result<> moved = move_members(grant, denial); !moved) {
      denial.is_in_force = false;
      denial.failure = moved.error().message;
    }
  }

 private:
  Result<> impose(const CgroupRecord& cgroup, const DeviceNumbers& devices) override {
    if (mount_.empty())
      return Error{ErrorKind::kEnforcement, "the devices controller has no hierarchy of its own"};
    if (!cgroup.service.empty())
      return Error{ErrorKind::kEnforcement, "on cgroup v1, systemd decides on a service's devices"};
    std::string list;
    for (const dev_t device : devices) list += fmt::format("{}:{} ", major(device), minor(device));
    if (write_label(cgroup.directory, kDeniedLabel, list)) return Done{};
    return errno_error(ErrorKind::kEnforcement, "cannot label " + printable(cgroup.directory));
  }

  bool is_imposed(const CgroupRecord& cgroup) const override {
    return !mount_.empty() && read_label(cgroup.directory, kDeniedLabel);
  }

  void lift(GrantNumber grant, const Denial& denial) override {
    if (denial.cgroup.in_place) remove_label(denial.cgroup.directory, kDeniedLabel);
    const auto made = made_.extract(grant);
    if (!made) return;
    for (const std::string& directory : made.mapped()) {
      for (const pid_t pid : processes_below(directory))
        std::ignore = move_process(pid, parent_of(directory));
      remove_cgroup(directory);
    }
  }

  // Empty if the process is gone.
  std::string devices_cgroup_of(pid_t pid) const {
    const Result<std::string> lines = read_file(proc_path(pid, "cgroup"));
    if (!lines) return "";
    for (const std::string_view line : split(*lines, '\n')) {
      constexpr std::string_view kMarker = ":devices:";
      if (!line.substr(std::min(line.find(':'), line.size())).starts_with(kMarker)) continue;
      const std::string_view path = line.substr(line.find(':') + kMarker.size());
      return path == "/" ? mount_ : mount_ + std::string(path);
    }
    return "";
  }

  // Makes the grant's devices cgroups have the processes of its cpuset, and no others.
  Result<> move_members(GrantNumber grant, const Denial& denial) {
    for (int round = 0; round < kMostRounds; ++round) {
      // These are read first, so that a child that is born meanwhile does not seem to have left.
      std::map<pid_t, std::string> denied;
      if (const auto made = made_.find(grant); made != made_.end()) {
        for (const std::string& directory : made->second) {
          for (const pid_t pid : processes_below(directory)) denied.emplace(pid, directory);
        }
      }
      bool has_moved = false;
      for (const pid_t pid : processes_below(denial.cgroup.directory)) {
        if (denied.erase(pid) > 0) continue;
        BINDD_ASSIGN(const bool moved, take_in(pid, grant, denial));
        has_moved |= moved;
      }
      for (const auto& [pid, directory] : denied)
        std::ignore = move_process(pid, parent_of(directory));
      if (!has_moved) break;
    }
    return Done{};
  }

  // A process that comes from another grant leaves that grant's denial behind.
  Result<bool> take_in(pid_t pid, GrantNumber grant, const Denial& denial) {
    const std::string from = devices_cgroup_of(pid);
    if (from.empty()) return false;
    std::string to = name_of(from).starts_with(prefix_) ? parent_of(from) : from;
    if (denial.is_in_force) {
      BINDD_TRY(check_devices_are_ours(to));
      to += fmt::format("/{}{}", prefix_, grant);
      BINDD_TRY(make(to, grant, denial));
    }
    if (to == from) return false;
    const Result<> moved = move_process(pid, to);
    if (!moved && moved.error().kind != ErrorKind::kNotFound) return moved.error();
    return true;
  }

  Result<> make(const std::string& directory, GrantNumber grant, const Denial& denial) {
    if (mkdir(directory.c_str(), 0755) != 0 && errno != EEXIST)
      return errno_error(ErrorKind::kEnforcement, "cannot create " + printable(directory));
    made_[grant].insert(directory);
    const std::string allowed = read_control(directory, "devices.list");
    const std::string list = read_label(denial.cgroup.directory, kDeniedLabel).value_or("");
    for (const std::string_view device : words_of(list)) {
      // The kernel accepts an exception to such a rule, and ignores it.
      const std::string rule = fmt::format("c {}:*", device.substr(0, device.find(':')));
      if (allowed.find(rule) != std::string::npos) {
        return Error{ErrorKind::kEnforcement,
                     fmt::format("{} allows {}", printable(parent_of(directory)), quote(rule))};
      }
      BINDD_TRY(write_control(directory, "devices.deny", fmt::format("c {} rw", device)));
    }
    return Done{};
  }

  std::string mount_;   // empty if there is no devices hierarchy
  std::string prefix_;  // of the name of each cgroup, which ends in its grant's number
  std::map<GrantNumber, std::set<std::string>> made_;
};

}  // namespace

std::unique_ptr<Controller> make_device_controller_v1(std::shared_ptr<const Topology> host,
                                                      const std::string& root) {
  char* found = nullptr;
  cgroup_get_subsys_mount_point("devices", &found);
  const std::unique_ptr<char, decltype(&free)> mount(found, &free);
  const bool is_separate = mount && !is_within(root, mount.get());
  return std::make_unique<ListDeviceController>(std::move(host), is_separate ? mount.get() : "",
                                                fmt::format("{}-{}", name_of(root), kGrantPrefix));
}

}  // namespace bindd
