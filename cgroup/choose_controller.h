// The controllers that -enforce asks for, on this host, and the tracker that they work with.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "agent/enforce/cpu_controller.h"
#include "agent/enforce/process_tracker.h"
#include "agent/model/topology.h"

namespace bindd {

struct ControllerOptions {
  std::string mode;  // auto, cgroup, affinity or none
  std::string cgroup_root;
  std::string state_dir;                 // names the root cgroup if cgroup_root is empty
  std::shared_ptr<const Topology> host;  // for its GPUs
};

struct Enforcers {
  std::unique_ptr<ProcessTracker> tracker;  // must outlive the controllers
  std::vector<std::unique_ptr<Controller>> controllers;
  CpuController* cpus = nullptr;  // the first of the controllers
  std::string warning;            // why `auto` had to do without cgroups, and the fix
};

// With `none`, no process is changed, but processes and anchors are still watched.
Result<Enforcers> choose_controller(const ControllerOptions& options);

}  // namespace bindd
