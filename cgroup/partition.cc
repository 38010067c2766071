#include "cgroup/partition.h"

#include <optional>
#include <tuple>

#include "agent/base/text.h"
#include "agent/enforce/host_cpus.h"
#include "cgroup/cpuset.h"

namespace bindd {
namespace {

constexpr std::string_view kExclusiveFile = "cpuset.cpus.exclusive";
constexpr std::string_view kPartitionFile = "cpuset.cpus.partition";
constexpr std::string_view kPartitionLabel = "partition";
// An ancestor's label holds the exclusive CPUs that the site had given that ancestor.
constexpr std::string_view kAncestorLabel = "exclusive";

Partition read_partition(const std::string& directory) {
  return {directory, read_cpus(directory, kExclusiveFile), read_control(directory, kPartitionFile)};
}

Result<> write_exclusive(const std::string& directory, const CpuSet& cpus) {
  if (read_cpus(directory, kExclusiveFile) == cpus) return Done{};
  return write_control(directory, kExclusiveFile, cpus.to_string());
}

Result<> mark(const std::string& directory, std::string_view label, std::string_view text) {
  if (read_label(directory, label) || write_label(directory, label, text)) return Done{};
  return errno_error(ErrorKind::kEnforcement, "cannot label the cgroup " + printable(directory));
}

// The kernel refuses a partition that shares a CPU with a sibling, and an ancestor whose exclusive
// CPUs would leave a sibling with none. It names no sibling, so this function looks for the cause.
Error blame_sibling(const std::string& directory, const CpuSet& cpus, Error failure) {
  for (const std::string& sibling : child_cgroups(parent_of(directory))) {
    const CpuSet own = read_cpus(sibling, "cpuset.cpus");
    if (sibling == directory || !own.intersects(cpus)) continue;
    if (!is_partition(directory) && !cpus.contains(own)) continue;
    failure.message = fmt::format(
        "the kernel cannot take {} from {}, which lies beside {} and is set to {}; ask "
        "for other CPUs with -allowed, or change that cgroup's AllowedCPUs= or Slice=",
        name_cpus(own & cpus), printable(sibling), printable(name_of(directory)), name_cpus(own));
    break;
  }
  return failure;
}

// Makes `directory` and all cgroups above it pass `cpus` down.
Result<> pass_down(const Hierarchy& hierarchy, const std::string& directory, const CpuSet& cpus) {
  if (directory == hierarchy.mount) return Done{};
  BINDD_TRY(pass_down(hierarchy, parent_of(directory), cpus));
  const Partition ancestor = read_partition(directory);
  if (ancestor.state != "member") {
    return Error{ErrorKind::kEnforcement,
                 fmt::format("the cgroup {} is a partition already", printable(directory))};
  }
  BINDD_TRY(mark(directory, kAncestorLabel, ancestor.cpus.to_string()));
  if (const Result<> written = write_exclusive(directory, ancestor.cpus | cpus); !written)
    return blame_sibling(directory, ancestor.cpus | cpus, written.error());
  if (read_cpus(directory, "cpuset.cpus.exclusive.effective").contains(cpus) ||
      !read_cpus(directory, "cpuset.cpus").empty()) {
    return Done{};
  }
  // Before Linux 6.11, an exclusive CPU counts only if cpuset.cpus names that CPU too.
  BINDD_ASSIGN(const CpuSet possible, read_list("/sys/devices/system/cpu/possible"));
  return write_list(hierarchy, directory, "cpuset.cpus", possible);
}

Result<> try_partition(const Hierarchy& hierarchy, const std::string& directory,
                       const CpuSet& cpus) {
  BINDD_TRY(pass_down(hierarchy, parent_of(directory), cpus));
  BINDD_TRY(mark(directory, kPartitionLabel, "1"));
  Result<> written = write_exclusive(directory, cpus);
  if (written) written = write_control(directory, kPartitionFile, "root");
  if (!written) return blame_sibling(directory, cpus, written.error());
  // The kernel accepts the write even where it makes no partition.
  const Partition made = read_partition(directory);
  if (made.is_valid()) return Done{};
  return blame_sibling(
      directory, cpus,
      {ErrorKind::kEnforcement,
       fmt::format("the kernel calls the partition {} {}; some online CPU must stay outside all "
                   "partitions, and the agent needs CAP_SYS_ADMIN",
                   printable(directory), quote(made.state))});
}

// Returns the CPUs that `directory` must pass down, or nothing if no partition lies below it.
std::optional<CpuSet> trim_below(const std::string& directory) {
  std::optional<CpuSet> needed;
  for (const std::string& child : child_cgroups(directory)) {
    if (const std::optional<std::string> label = read_label(child, kAncestorLabel)) {
      const Result<CpuSet> sites = CpuSet::parse(*label);
      const std::optional<CpuSet> below = trim_below(child);
      const Result<> trimmed =
          write_exclusive(child, below.value_or(CpuSet()) | (sites ? *sites : CpuSet()));
      if (trimmed && !below) {
        remove_label(child, kAncestorLabel);
        continue;
      }
    } else if (!is_partition(child)) {
      continue;
    }
    needed = needed.value_or(CpuSet()) | read_cpus(child, kExclusiveFile);
  }
  return needed;
}

void find_partitions_below(const std::string& directory, std::vector<Partition>& found) {
  for (const std::string& child : child_cgroups(directory)) {
    if (is_partition(child)) found.push_back(read_partition(child));
    if (read_label(child, kAncestorLabel)) find_partitions_below(child, found);
  }
}

}  // namespace

Result<> check_has_partitions(const Hierarchy& hierarchy, const std::string& directory) {
  if (!hierarchy.unified) {
    return Error{ErrorKind::kEnforcement,
                 "a shield needs cgroup v2, and this host has v1; boot with "
                 "systemd.unified_cgroup_hierarchy=1"};
  }
  if (exists(fmt::format("{}/{}", directory, kExclusiveFile))) return Done{};
  return Error{ErrorKind::kEnforcement,
               fmt::format("a shield needs Linux 6.7 or later, and the cgroup {} has no {}",
                           printable(directory), kExclusiveFile)};
}

bool is_partition(const std::string& directory) {
  return read_label(directory, kPartitionLabel).has_value();
}

Result<> make_partition(const Hierarchy& hierarchy, const std::string& directory,
                        const CpuSet& cpus) {
  const Partition present = read_partition(directory);
  if (present.is_valid() && present.cpus == cpus) return Done{};
  // An invalid partition becomes valid again only by way of `member`.
  dissolve_partition(hierarchy, directory);
  Result<> made = try_partition(hierarchy, directory, cpus);
  if (!made) dissolve_partition(hierarchy, directory);
  return made;
}

void dissolve_partition(const Hierarchy& hierarchy, const std::string& directory) {
  if (is_partition(directory)) {
    std::ignore = write_control(directory, kPartitionFile, "member");
    std::ignore = write_exclusive(directory, {});
    remove_label(directory, kPartitionLabel);
  }
  trim_ancestors(hierarchy);
}

void trim_ancestors(const Hierarchy& hierarchy) {
  if (hierarchy.unified) trim_below(hierarchy.mount);
}

std::vector<Partition> find_partitions(const Hierarchy& hierarchy) {
  std::vector<Partition> found;
  if (hierarchy.unified) find_partitions_below(hierarchy.mount, found);
  return found;
}

}  // namespace bindd
