// The mounted cgroup hierarchy that has the cpuset controller, and reading from it. A *path* is
// what /proc/PID/cgroup shows; a *directory* is where that is mounted.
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
  std::string mounted_path;  // empty, unless a container shows only this part

  // Takes a path, or a directory as people type it. It need not exist.
  Result<std::string> directory(std::string_view path_or_directory) const;
  std::optional<std::string> directory_of(pid_t pid) const;

  Result<CpuSet> effective_cpus(const std::string& directory) const;
  Result<CpuSet> effective_mems(const std::string& directory) const;
  // The CPUs that the cpuset of the process, or of its nearest ancestor with one, allows; nothing
  // if that is every CPU.
  std::optional<CpuSet> limit_of(pid_t pid) const;
};

// Whether `inner` is `outer` or lies below it.
bool is_within(std::string_view inner, std::string_view outer);
std::string parent_of(const std::string& directory);
std::string_view name_of(std::string_view directory);
bool exists(const std::string& path);

std::vector<std::string> child_cgroups(const std::string& directory);
// The cgroup and all below it, parents first.
std::vector<std::string> cgroup_subtree(const std::string& directory);
std::vector<pid_t> processes_below(const std::string& directory);

}  // namespace bindd
