// The systemd scope that holds the jobs on cgroup v2. It is apart from the agent's service, so jobs
// outlive the agent. It is delegated, so daemon-reload leaves the cpusets alone. systemd drops a
// scope that has no process, so a sleeping *keeper* process stays in a leaf of the scope.
#pragma once

#include <string>

#include "agent/enforce/hierarchy.h"

namespace bindd {

class JobScope {
 public:
  JobScope(const Hierarchy& hierarchy, const std::string& name);

  const std::string& directory() const { return directory_; }
  // Starts the scope and its keeper, unless they are already running.
  Result<> start();
  // Lets the scope end, if no job is in it.
  void stop_if_unused();

 private:
  Result<> place_keeper(pid_t pid);

  std::string unit_;
  std::string directory_;
  std::string keeper_;
};

}  // namespace bindd
