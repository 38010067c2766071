// The BPF programs by which cgroup v2 denies devices. A program outlives the agent, and ends with
// its cgroup. The agent finds a program again by its name, and so needs no record.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "agent/base/result.h"

namespace bindd {

// The name of the program on a grant's cgroup.
inline constexpr std::string_view kGrantProgram = "bindd_grant";

// Character devices, by their numbers.
using DeviceNumbers = std::set<dev_t>;

// Lets some processes open devices that are denied to the rest.
struct DevicePass {
  // A cgroup's processes are known by its id, and by its depth below the host's root cgroup.
  struct Cgroup {
    uint64_t id = 0;
    int depth = 0;

    bool operator==(const Cgroup&) const = default;
  };

  std::optional<Cgroup> cgroup;
  uid_t user = 0;                        // the owner of a pass that is not for a cgroup
  std::optional<DeviceNumbers> devices;  // If unset, the pass opens all devices.

  bool operator==(const DevicePass&) const = default;
};

struct DeviceRules {
  DeviceNumbers denied;
  std::vector<DevicePass> passes;

  bool operator==(const DeviceRules&) const = default;
};

// Replaces the cgroup's program of this name, with no gap between the two. Fails if the new program
// would override an ancestor's, such as Slurm's. A name has at most 15 characters.
Result<> attach_device_program(const std::string& directory, std::string_view name,
                               const DeviceRules& rules);
Result<> detach_device_program(const std::string& directory, std::string_view name);
bool has_device_program(const std::string& directory, std::string_view name);

// The result is empty if the agent lacks the right to ask the kernel.
std::string name_of_program(uint32_t id);

}  // namespace bindd
