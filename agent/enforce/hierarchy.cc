#include "agent/enforce/hierarchy.h"

#include <dirent.h>

#include <algorithm>

#include "agent/base/text.h"
#include "agent/enforce/host_cpus.h"
#include "agent/enforce/pause.h"
#include "agent/enforce/process.h"

namespace bindd {
namespace {

// From the lines "ID:CONTROLLERS:PATH" of /proc/PID/cgroup.
std::optional<std::string_view> cpuset_path(std::string_view lines, bool unified) {
  for (const std::string_view line : split(lines, '\n')) {
    const std::vector<std::string_view> fields = split(line, ':');
    if (fields.size() < 3) continue;
    const std::vector<std::string_view> controllers = split(fields[1], ',');
    if (unified ? fields[0] == "0" : std::count(controllers.begin(), controllers.end(), "cpuset")) {
      return line.substr(fields[0].size() + fields[1].size() + 2);
    }
  }
  return std::nullopt;
}

// One slash before each name, and none at the end.
Result<std::string> clean_path(std::string_view path) {
  std::string clean;
  for (const std::string_view name : split(path, '/')) {
    if (name == ".." || name.find('\0') != std::string_view::npos) {
      return invalid(fmt::format("{}: a cgroup's path may not hold '..' or a NUL", quote(path)));
    }
    if (!name.empty() && name != ".") clean += fmt::format("/{}", name);
  }
  return clean;
}

}  // namespace

Result<std::string> Hierarchy::directory(std::string_view path_or_directory) const {
  BINDD_ASSIGN(std::string path, clean_path(trim(path_or_directory)));
  if (is_within(path, mount)) return path;
  if (is_within(path, "/sys/fs/cgroup")) {
    return invalid(
        fmt::format("{} is not in the cpuset hierarchy, which is at {}", quote(path), mount));
  }
  return mount + path.substr(is_within(path, mounted_path) ? mounted_path.size() : 0);
}

std::optional<std::string> Hierarchy::directory_of(pid_t pid) const {
  count_step();
  const Result<std::string> lines = read_file(proc_path(pid, "cgroup"));
  if (!lines) return std::nullopt;
  const std::optional<std::string_view> path = cpuset_path(*lines, unified);
  if (!path || !is_within(*path, mounted_path)) return std::nullopt;
  const Result<std::string> below = clean_path(path->substr(mounted_path.size()));
  if (!below) return std::nullopt;
  return mount + *below;
}

Result<CpuSet> Hierarchy::effective_cpus(const std::string& directory) const {
  return read_list(directory + (unified ? "/cpuset.cpus.effective" : "/cpuset.effective_cpus"));
}

Result<CpuSet> Hierarchy::effective_mems(const std::string& directory) const {
  return read_list(directory + (unified ? "/cpuset.mems.effective" : "/cpuset.effective_mems"));
}

std::optional<CpuSet> Hierarchy::limit_of(pid_t pid) const {
  for (std::string at = directory_of(pid).value_or(""); is_within(at, mount); at = parent_of(at)) {
    const Result<CpuSet> cpus = effective_cpus(at);
    if (!cpus) continue;
    if (cpus->contains(online_cpus())) break;
    return *cpus;
  }
  return std::nullopt;
}

bool is_within(std::string_view inner, std::string_view outer) {
  return inner.starts_with(outer) && (inner.size() == outer.size() || inner[outer.size()] == '/');
}

std::string parent_of(const std::string& directory) {
  return directory.substr(0, directory.rfind('/'));
}

std::string_view name_of(std::string_view directory) {
  return directory.substr(directory.rfind('/') + 1);
}

bool exists(const std::string& path) { return access(path.c_str(), F_OK) == 0; }

std::vector<std::string> child_cgroups(const std::string& directory) {
  std::vector<std::string> children;
  DIR* listing = opendir(directory.c_str());
  if (listing == nullptr) return children;
  while (const dirent* entry = readdir(listing)) {
    const std::string_view name = entry->d_name;
    if (entry->d_type == DT_DIR && name != "." && name != "..") {
      children.push_back(fmt::format("{}/{}", directory, name));
    }
  }
  closedir(listing);
  std::sort(children.begin(), children.end());
  return children;
}

std::vector<std::string> cgroup_subtree(const std::string& directory) {
  std::vector<std::string> subtree{directory};
  for (size_t next = 0; next < subtree.size(); ++next) {
    for (std::string& child : child_cgroups(subtree[next])) subtree.push_back(std::move(child));
  }
  return subtree;
}

std::vector<pid_t> processes_below(const std::string& directory) {
  std::vector<pid_t> pids;
  for (const std::string& cgroup : cgroup_subtree(directory)) {
    const std::vector<pid_t> own = read_pids(cgroup + "/cgroup.procs");
    pids.insert(pids.end(), own.begin(), own.end());
  }
  return pids;
}

}  // namespace bindd
