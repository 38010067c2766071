// Reads the mounted cgroup hierarchy that has the cpuset controller. A *path* names a cgroup as
// /proc/PID/cgroup does. A *directory* is the place where that cgroup is mounted.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "agent/base/result.h"
#include "agent/model/cpu_set.h"

namespace bindd {

struct Hierarchy {
  bool unified = false;      // cgroup v2
  std::string mount;         // /sys/fs/cgroup/cpuset
  std::string mounted_path;  // empty, unless a container mounts only this part of the hierarchy

  // Takes a path, or a directory as people type it. The cgroup need not exist.
  Result<std::string> directory(std::string_view path_or_directory) const;
  std::optional<std::string> directory_of(pid_t pid) const;

  Result<CpuSet> effective_cpus(const std::string& directory) const;
  Result<CpuSet> effective_mems(const std::string& directory) const;
  // The CPUs that the process's cpuset allows. A cgroup without a cpuset has that of its nearest
  // ancestor. Returns nothing if every CPU is allowed.
  std::optional<CpuSet> limit_of(pid_t pid) const;
};

// Whether `inner` is `outer` or lies below it.
bool is_within(std::string_view inner, std::string_view outer);
std::string parent_of(const std::string& directory);
std::string_view name_of(std::string_view directory);
bool exists(const std::string& path);

std::vector<std::string> child_cgroups(const std::string& directory);
// The cgroup and all cgroups below it, parents first.
std::vector<std::string> cgroup_subtree(const std::string& directory);
std::vector<pid_t> processes_below(const std::string& directory);

}  // namespace bindd
