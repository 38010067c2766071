// Limits a grant to the memory that it holds, if the grant has a cgroup of v2 that the agent made,
// or binds a service.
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
    if (confinement.held.memory > 0) limited_[confinement.grant] = confinement.cgroup;
  }

 private:
  std::string root_;
  // The limited grants and their cgroups, so that a grant without a limit costs no system call.
  std::map<GrantNumber, CgroupRecord> limited_;
};

}  // namespace bindd
