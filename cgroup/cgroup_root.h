// The cgroup below which the agent makes its own, and what it takes to keep that usable: a
// delegated scope under systemd, the cpuset controller on v2, and on v1 the CPUs that hotplug takes
// from every cgroup for good. What the agent made, it removes on destruction if it is empty.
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
  // `given` is -cgroup_root; without it, the name follows from `state_dir`. Succeeds only if a
  // cpuset can really be made there.
  static Result<std::unique_ptr<CgroupRoot>> open(const Hierarchy& hierarchy,
                                                  const std::string& given,
                                                  const std::string& state_dir);
  CgroupRoot(Hierarchy hierarchy, std::string directory, std::optional<JobScope> scope);
  CgroupRoot(const CgroupRoot&) = delete;
  CgroupRoot& operator=(const CgroupRoot&) = delete;
  ~CgroupRoot();

  const Hierarchy& hierarchy() const { return hierarchy_; }
  const std::string& directory() const { return directory_; }

  // Makes whatever is missing. Harmless when nothing is.
  Result<> prepare();

 private:
  // A cgroup on the way from the mount to the root.
  struct Level {
    std::string directory;
    // On v1, the CPUs that an admin limited it to; nothing if it should have all of its parent's.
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
