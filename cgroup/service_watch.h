// On cgroup v1, systemd knows nothing of cpusets, and starts each command of a service in the root
// cpuset. It does write the new process into the service's cgroup in its own hierarchy. This class
// watches for that write, so that the agent can move the process to the service's grant.
#pragma once

#include <map>
#include <set>
#include <string>

#include "agent/base/file.h"
#include "agent/model/enforcement.h"

namespace bindd {

inline constexpr const char* kSystemdHierarchy = "/sys/fs/cgroup/systemd";

class ServiceWatch {
 public:
  // Without `is_needed`, the watch takes no descriptor and can watch nothing.
  explicit ServiceWatch(bool is_needed);

  int fd() const { return inotify_.get(); }
  Result<> add(GrantNumber grant, const std::string& service);
  void remove(GrantNumber grant);
  // The grants whose services have started a process since the last call.
  std::set<GrantNumber> take_news();

 private:
  UniqueFd inotify_;
  std::map<int, GrantNumber> grants_by_watch_;
};

}  // namespace bindd
