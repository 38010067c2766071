// The cgroup below which the agent makes its own cgroups. This class keeps that root usable. It
// delegates a scope under systemd, enables the cpuset controller on v2, and on v1 restores the CPUs
// that hotplug took. The destructor removes the empty cgroups that the agent made.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "agent/enforce/hierarchy.h"
#include "agent/enforce/host_cpus.h"
#include "cgroup/job_scope.h"

namespace bindd {

class CgroupRoot {
 public:
  // `given` is -cgroup_root. If it is empty, the name is derived from `state_dir`. This succeeds
  // only if a cpuset can really be made below the root.
  static Result<std::unique_ptr<CgroupRoot>> open(const Hierarchy& hierarchy,
                                                  const std::string& given,
                                                  const std::string& state_dir);
  CgroupRoot(Hierarchy hierarchy, std::string directory, std::optional<JobScope> scope);
  CgroupRoot(const CgroupRoot&) = delete;
  CgroupRoot& operator=(const CgroupRoot&) = delete;
  ~CgroupRoot();

  const Hierarchy& hierarchy() const { return hierarchy_; }
  const std::string& directory() const { return directory_; }

  // Makes whatever is missing of the root. A repeat is harmless.
  Result<> prepare();

 private:
  // A cgroup on the way from the mount to the root.
  struct Level {
    std::string directory;
    // On v1, an admin's limit on the cgroup's CPUs. Without a limit, it gets all of its parent's.
    std::optional<CpuSet> limit;
  };

  Result<> prepare_v1(const Level& level);
  Result<> prepare_v2(const Level& level);
  Result<> enable_cpuset_below(const std::string& directory);
  Result<> probe();

  Hierarchy hierarchy_;
  std::string directory_;
  std::optional<JobScope> scope_;
  std::vector<Level> levels_;
  CpuSet never_offline_ = online_cpus();
};

}  // namespace bindd
