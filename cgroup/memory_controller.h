// Limits a grant to the memory that it holds, where the agent made it a cgroup of v2.
#pragma once

#include <set>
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
  void remove(GrantNumber grant) override { limited_.erase(grant); }
  void recover(const Confinement& confinement, std::span<const ProcessId> /*processes*/) override {
    if (confinement.held.memory > 0) limited_.insert(confinement.grant);
  }

 private:
  std::string root_;
  std::set<GrantNumber> limited_;  // so that a grant without a limit costs no system call
};

}  // namespace bindd
