#include "cgroup/cpuset.h"

#include <libcgroup.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <memory>

#include "agent/base/layout.h"
#include "agent/base/text.h"
#include "agent/enforce/host_cpus.h"
#include "agent/enforce/pause.h"
#include "agent/enforce/process.h"

namespace bindd {
namespace {

// libcgroup cuts a longer value short.
constexpr size_t kLongestValue = 99;
// cgroups have had user attributes since Linux 5.7; trusted ones need CAP_SYS_ADMIN.
constexpr std::array kLabelPrefixes = {"user.bindd.", "trusted.bindd."};

// libcgroup's description of a cpuset: only the values that are set here get written.
class Description {
 public:
  Description(const Hierarchy& hierarchy, const std::string& directory)
      : group_(cgroup_new_cgroup(
            fmt::format(".{}", directory.substr(hierarchy.mount.size())).c_str())),
        cpuset_(group_ == nullptr ? nullptr : cgroup_add_controller(group_, "cpuset")) {}
  Description(const Description&) = delete;
  Description& operator=(const Description&) = delete;
  ~Description() { cgroup_free(&group_); }

  bool create() { return succeeded(cgroup_create_cgroup(group_, /*ignore_ownership=*/1)); }
  bool modify(const char* file, const std::string& value) {
    return succeeded(cgroup_add_value_string(cpuset_, file, value.c_str())) &&
           succeeded(cgroup_modify_cgroup(group_));
  }

 private:
  static bool succeeded(int status) {
    if (status == ECGOTHER) errno = cgroup_get_last_errno();
    return status == 0;
  }

  cgroup* group_;
  cgroup_controller* cpuset_;
};

Error failure(std::string_view action, const std::string& path) {
  const int cause = errno;
  return {cause == ESRCH ? ErrorKind::kNotFound : ErrorKind::kEnforcement,
          fmt::format("cannot {} {}: {}", action, printable(path), std::strerror(cause))};
}

// The part of the hierarchy that is mounted there: the fourth field of its line in mountinfo.
std::string mounted_path_of(const std::string& mount) {
  std::string path;
  const Result<std::string> lines = read_file("/proc/self/mountinfo");
  if (!lines) return path;
  for (const std::string_view line : split(*lines, '\n')) {
    const std::vector<std::string_view> fields = split(line, ' ');
    if (fields.size() > 4 && fields[4] == mount) path = fields[3] == "/" ? "" : fields[3];
  }
  return path;
}

Result<> put_list(const Hierarchy& hierarchy, const std::string& directory, const char* file,
                  const CpuSet& list) {
  const std::string value = list.to_string();
  if (value.empty() || value.size() > kLongestValue) return write_control(directory, file, value);
  if (Description(hierarchy, directory).modify(file, value)) return Done{};
  return failure(fmt::format("write {} to", value), fmt::format("{}/{}", directory, file));
}

Error parent_lacks(const std::string& directory, std::string_view what, const CpuSet& missing,
                   std::string_view file) {
  return {
      ErrorKind::kEnforcement,
      fmt::format(
          "the cgroup {} lacks {}{} {}: widen its {}, or withhold the CPUs with reserved_cpus",
          printable(parent_of(directory)), what, by_count(missing.size(), "", "s"), missing, file)};
}

// Says why a cpuset did not take, if its parent is the reason.
Result<> check_parent(const Hierarchy& hierarchy, const std::string& directory, const CpuSet& cpus,
                      const CpuSet& mems) {
  const std::string parent = parent_of(directory);
  const Result<CpuSet> parent_cpus = hierarchy.effective_cpus(parent);
  if (!parent_cpus || !exists(directory + "/cpuset.cpus")) {
    return Error{
        ErrorKind::kEnforcement,
        fmt::format(
            "the cgroup {} has no cpuset controller: write +cpuset to cgroup.subtree_control in "
            "its ancestors, or give its unit's parent Delegate=cpuset",
            printable(directory))};
  }
  if (const CpuSet missing = (cpus & online_cpus()) - *parent_cpus; !missing.empty()) {
    return parent_lacks(directory, "CPU", missing, "cpuset.cpus");
  }
  const Result<CpuSet> parent_mems = hierarchy.effective_mems(parent);
  if (parent_mems && !parent_mems->contains(mems)) {
    return parent_lacks(directory, "NUMA node", mems - *parent_mems, "cpuset.mems");
  }
  return Done{};
}

}  // namespace

Result<Hierarchy> find_hierarchy() {
  char* mount = nullptr;
  if (cgroup_init() != 0 || cgroup_get_subsys_mount_point("cpuset", &mount) != 0) {
    return Error{ErrorKind::kEnforcement,
                 "no mounted cgroup hierarchy has the cpuset controller: mount one, or delegate "
                 "cpuset to this container"};
  }
  const std::unique_ptr<char, decltype(&free)> owner(mount, &free);
  return Hierarchy{.unified = exists(fmt::format("{}/cgroup.controllers", mount)),
                   .mount = mount,
                   .mounted_path = mounted_path_of(mount)};
}

Result<> create_cpuset(const Hierarchy& hierarchy, const std::string& directory, const CpuSet& cpus,
                       const CpuSet& mems) {
  const bool made = hierarchy.unified ? mkdir(directory.c_str(), 0755) == 0
                                      : Description(hierarchy, directory).create();
  if (!made) return failure("create the cgroup", directory);
  Result<> outcome = Done{};
  if (!mems.empty()) outcome = put_list(hierarchy, directory, "cpuset.mems", mems);
  if (outcome && !cpus.empty()) outcome = put_list(hierarchy, directory, "cpuset.cpus", cpus);
  if (outcome) return outcome;
  if (Result<> cause = check_parent(hierarchy, directory, cpus, mems); !cause) outcome = cause;
  rmdir(directory.c_str());
  return outcome;
}

Result<> write_list(const Hierarchy& hierarchy, const std::string& directory, const char* file,
                    const CpuSet& list) {
  const Result<CpuSet> present = read_list(fmt::format("{}/{}", directory, file));
  if (present && *present == list) return Done{};
  Result<> written = put_list(hierarchy, directory, file, list);
  if (written) return written;
  const bool is_cpus = std::string_view(file) == "cpuset.cpus";
  BINDD_TRY(
      check_parent(hierarchy, directory, is_cpus ? list : CpuSet(), is_cpus ? CpuSet() : list));
  return written;
}

// On v1 a cpuset must at all times hold those below it. So they all grow first, from the top down,
// and then shrink from the bottom up. One that had its parent's list keeps following it.
Result<> resize_cpuset(const Hierarchy& hierarchy, const std::string& directory, const char* file,
                       const CpuSet& list) {
  const std::vector<std::string> subtree = cgroup_subtree(directory);
  if (hierarchy.unified || subtree.size() == 1) {
    return write_list(hierarchy, directory, file, list);
  }
  BINDD_ASSIGN(const CpuSet old, read_list(fmt::format("{}/{}", directory, file)));
  if (old == list) return Done{};
  std::vector<CpuSet> targets;
  for (const std::string& cgroup : subtree) {
    BINDD_ASSIGN(const CpuSet own, read_list(fmt::format("{}/{}", cgroup, file)));
    const bool follows = own == old || (!own.empty() && !own.intersects(list));
    targets.push_back(follows ? list : own & list);
    for (size_t above = 0; above + 1 < targets.size(); ++above) {
      if (!is_within(cgroup, subtree[above]) || targets[above].contains(targets.back())) continue;
      targets.back() = targets[above];
    }
    BINDD_TRY(write_list(hierarchy, cgroup, file, own | targets.back()));
  }
  for (size_t i = subtree.size(); i-- > 0;) {
    BINDD_TRY(write_list(hierarchy, subtree[i], file, targets[i]));
  }
  return Done{};
}

Result<> check_effective(const Hierarchy& hierarchy, const std::string& directory,
                         const CpuSet& cpus, const CpuSet& mems) {
  const auto has = [](const Result<CpuSet>& effective, const CpuSet& wanted) {
    return effective && *effective == wanted;
  };
  const Result<CpuSet> effective = hierarchy.effective_cpus(directory);
  if ((has(effective, cpus) || has(effective, cpus & online_cpus())) &&
      (mems.empty() || has(hierarchy.effective_mems(directory), mems))) {
    return Done{};
  }
  BINDD_TRY(check_parent(hierarchy, directory, cpus, mems));
  return Error{ErrorKind::kEnforcement,
               fmt::format("the cgroup {} was given {} but has {}: a CPU is offline, or another "
                           "program writes the cpuset",
                           printable(directory), name_cpus(cpus),
                           effective ? effective->to_string() : "none")};
}

Result<> write_control(const std::string& directory, std::string_view file,
                       std::string_view value) {
  const std::string path = fmt::format("{}/{}", directory, file);
  const UniqueFd control(open(path.c_str(), O_WRONLY | O_CLOEXEC));
  if (control && write_all(control.get(), fmt::format("{}\n", value))) return Done{};
  return failure(fmt::format("write {} to", quote(value)), path);
}

std::string read_control(const std::string& directory, std::string_view file) {
  const Result<std::string> text = read_file(fmt::format("{}/{}", directory, file));
  return text ? std::string(trim(*text)) : std::string();
}

CpuSet read_cpus(const std::string& directory, std::string_view file) {
  const Result<CpuSet> cpus = read_list(fmt::format("{}/{}", directory, file));
  return cpus ? *cpus : CpuSet();
}

bool lists_controller(const std::string& directory, std::string_view file, std::string_view name) {
  const std::string list = read_control(directory, file);
  const std::vector<std::string_view> names = split(list, ' ');
  return std::find(names.begin(), names.end(), name) != names.end();
}

Result<> move_process(pid_t pid, const std::string& directory) {
  count_step();
  return write_control(directory, "cgroup.procs", std::to_string(pid));
}

bool remove_cgroup(const std::string& directory) {
  if (rmdir(directory.c_str()) == 0 || errno == ENOENT) return true;
  if (!processes_below(directory).empty()) return false;
  for (const std::string& child : child_cgroups(directory)) remove_cgroup(child);
  return rmdir(directory.c_str()) == 0;
}

bool write_label(const std::string& directory, std::string_view name, std::string_view text) {
  return std::any_of(kLabelPrefixes.begin(), kLabelPrefixes.end(), [&](const char* prefix) {
    return setxattr(directory.c_str(), fmt::format("{}{}", prefix, name).c_str(), text.data(),
                    text.size(), 0) == 0;
  });
}

std::optional<std::string> read_label(const std::string& directory, std::string_view name) {
  for (const char* prefix : kLabelPrefixes) {
    const std::string attribute = fmt::format("{}{}", prefix, name);
    const ssize_t size = getxattr(directory.c_str(), attribute.c_str(), nullptr, 0);
    if (size < 0) continue;
    std::string text(size, '\0');
    if (getxattr(directory.c_str(), attribute.c_str(), text.data(), size) == size) return text;
  }
  return std::nullopt;
}

void remove_label(const std::string& directory, std::string_view name) {
  for (const char* prefix : kLabelPrefixes) {
    removexattr(directory.c_str(), fmt::format("{}{}", prefix, name).c_str());
  }
}

}  // namespace bindd
