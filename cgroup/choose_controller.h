// The controller that -enforce asks for, on this host, and the tracker that it works with.
#pragma once

#include <memory>
#include <string>

#include "agent/enforce/controller.h"
#include "agent/enforce/process_tracker.h"

namespace bindd {

struct ControllerOptions {
  std::string mode;  // auto, cgroup, affinity or none
  std::string cgroup_root;
  std::string state_dir;  // keeps apart the cgroups of agents that have no cgroup_root
};

struct Enforcers {
  std::unique_ptr<ProcessTracker> tracker;  // must outlive the controller
  std::unique_ptr<Controller> controller;
  std::string warning;  // why `auto` had to do without cgroups, and the fix
};

// With `none` no process is changed, but processes and anchors are watched as ever.
Result<Enforcers> choose_controller(const ControllerOptions& options);

}  // namespace bindd
