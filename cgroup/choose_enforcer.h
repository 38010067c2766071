// The enforcer that -enforce asks for, on this host.
#pragma once

#include <memory>
#include <string>

#include "agent/enforce/enforcer.h"

namespace bindd {

struct EnforcerOptions {
  std::string mode;  // auto, cgroup, affinity or none
  std::string cgroup_root;
  std::string state_dir;  // keeps apart the cgroups of agents that have no cgroup_root
};

struct ChosenEnforcer {
  std::unique_ptr<Enforcer> enforcer;
  std::string warning;  // why `auto` had to do without cgroups, and the fix
};

// With `none` no process is changed, but processes and anchors are watched as ever.
Result<ChosenEnforcer> choose_enforcer(const EnforcerOptions& options);

}  // namespace bindd
