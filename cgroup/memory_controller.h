// Limits a grant to the memory that it holds, where the agent made it a cgroup of v2.
#pragma once

#include <map>
#include <span>
#include <string>
#include <utility>

#include "agent/enforce/controller.h"

namespace bindd {

class MemoryController final : public Controller {
 public:
  // The grants' cgroups lie below `root`.
  explicit MemoryController(std::string root) : root_(std::move(root)) {}

  // Refuses a limit below the job's present use, which the kernel would meet by killing a process.
  Result<> apply(const Confinement& confinement) override;
  void remove(GrantNumber grant) override;
  void recover(const Confinement& confinement, std::span<const ProcessId> /*processes*/) override {
    if (confinement.held.memory > 0) limited_[confinement.grant] = own_cgroup(confinement);
  }

 private:
  // Empty if the agent has made the grant no cgroup.
  static std::string own_cgroup(const Confinement& confinement) {
    return confinement.cgroup.in_place ? "" : confinement.cgroup.directory;
  }

  std::string root_;
  // The limited grants and their cgroups, so that a grant without a limit costs no system call.
  std::map<GrantNumber, std::string> limited_;
};

}  // namespace bindd
