#include "cgroup/cgroup_root.h"

#include <sys/stat.h>

#include <array>
#include <climits>
#include <cstdlib>
#include <tuple>

#include "agent/base/text.h"
#include "agent/enforce/host_cpus.h"
#include "agent/enforce/process.h"
#include "cgroup/cpuset.h"
#include "cgroup/systemd.h"

namespace bindd {
namespace {

// Marks a cgroup that an agent made, so that the next one may remove it.
constexpr std::string_view kMadeLabel = "made";

// Empty for the system's agent; else it tells one state directory from another (FNV-1a).
std::string suffix_for(const std::string& state_dir) {
  std::array<char, PATH_MAX> resolved;
  const std::string path =
      realpath(state_dir.c_str(), resolved.data()) != nullptr ? resolved.data() : state_dir;
  if (path.empty() || path == "/run/bindd") return "";
  uint64_t hash = 0xcbf29ce484222325;
  for (const char byte : path) hash = (hash ^ static_cast<unsigned char>(byte)) * 0x100000001b3;
  return fmt::format("-{:x}", hash);
}

Error unusable(const std::string& directory, std::string_view why) {
  return {ErrorKind::kEnforcement, fmt::format("the cgroup {} {}", printable(directory), why)};
}

std::optional<CpuSet> admin_limit(const Hierarchy& hierarchy, const std::string& directory) {
  if (hierarchy.unified || read_label(directory, kMadeLabel)) return std::nullopt;
  const Result<CpuSet> own = read_list(directory + "/cpuset.cpus");
  const Result<CpuSet> parent = hierarchy.effective_cpus(parent_of(directory));
  if (!own || !parent || own->empty() || *own == *parent) return std::nullopt;
  return *own;
}

}  // namespace

Result<std::unique_ptr<CgroupRoot>> CgroupRoot::open(const Hierarchy& hierarchy,
                                                     const std::string& given,
                                                     const std::string& state_dir) {
  std::string directory = fmt::format("{}/bindd{}", hierarchy.mount, suffix_for(state_dir));
  std::optional<JobScope> scope;
  if (!given.empty()) {
    const Result<std::string> named = hierarchy.directory(given).context("-cgroup_root");
    // A cgroup of another hierarchy is no slip of the pen: it only lacks the controller.
    if (!named && exists(given + "/cgroup.procs")) {
      return Error{ErrorKind::kEnforcement, named.error().message};
    }
    BINDD_ASSIGN(directory, named);
  } else if (access(hierarchy.mount.c_str(), W_OK) != 0) {
    return unusable(hierarchy.mount,
                    "is not writable: run bindd as root, or give it a delegated -cgroup_root");
  } else if (hierarchy.unified && booted_with_systemd()) {
    scope.emplace(hierarchy, "bindd-jobs" + suffix_for(state_dir));
    directory = scope->directory();
  }
  auto root = std::make_unique<CgroupRoot>(hierarchy, directory, std::move(scope));
  BINDD_TRY(root->prepare());
  BINDD_TRY(root->probe());
  return root;
}

CgroupRoot::CgroupRoot(Hierarchy hierarchy, std::string directory, std::optional<JobScope> scope)
    : hierarchy_(std::move(hierarchy)), directory_(std::move(directory)), scope_(std::move(scope)) {
  if (scope_) return;
  for (std::string at = directory_; at != hierarchy_.mount; at = parent_of(at)) {
    levels_.insert(levels_.begin(), {at, admin_limit(hierarchy_, at)});
  }
}

CgroupRoot::~CgroupRoot() {
  if (scope_) scope_->stop_if_unused();
  for (auto level = levels_.rbegin(); level != levels_.rend(); ++level) {
    if (read_label(level->directory, kMadeLabel)) rmdir(level->directory.c_str());
  }
}

Result<> CgroupRoot::prepare() {
  never_offline_ &= online_cpus();
  if (scope_) BINDD_TRY(scope_->start());
  for (const Level& level : levels_) {
    BINDD_TRY(hierarchy_.unified ? prepare_v2(level) : prepare_v1(level));
  }
  if (!hierarchy_.unified) return Done{};
  BINDD_TRY(enable_cpuset_below(directory_));
  // Without it, a process whose tasks are limited gets masks only.
  std::ignore = write_control(directory_, "cgroup.subtree_control", "+pids");
  return Done{};
}

Result<> CgroupRoot::prepare_v1(const Level& level) {
  const std::string parent = parent_of(level.directory);
  BINDD_ASSIGN(CpuSet cpus, hierarchy_.effective_cpus(parent));
  BINDD_ASSIGN(const CpuSet mems, hierarchy_.effective_mems(parent));
  if (level.limit) cpus &= *level.limit;
  if (!exists(level.directory)) {
    BINDD_TRY(create_cpuset(hierarchy_, level.directory, cpus, mems));
    write_label(level.directory, kMadeLabel, "1");
    return Done{};
  }
  if (read_control(level.directory, "cpuset.mems").empty()) {
    BINDD_TRY(write_list(hierarchy_, level.directory, "cpuset.mems", mems));
  }
  // An admin's cgroup gets back only what hotplug took: it may have been narrowed on purpose.
  BINDD_ASSIGN(const CpuSet present, read_list(level.directory + "/cpuset.cpus"));
  const bool is_ours = present.empty() || read_label(level.directory, kMadeLabel);
  return write_list(hierarchy_, level.directory, "cpuset.cpus",
                    present | (is_ours ? cpus : cpus - never_offline_));
}

Result<> CgroupRoot::prepare_v2(const Level& level) {
  const std::string parent = parent_of(level.directory);
  const bool is_new = !exists(level.directory);
  if (is_new) {
    BINDD_TRY(create_cpuset(hierarchy_, level.directory, {}, {}));
    write_label(level.directory, kMadeLabel, "1");
  }
  // systemd undoes at its next reload what is enabled by hand in its own cgroups.
  const bool is_systemds =
      booted_with_systemd() && (parent == hierarchy_.mount || parent.ends_with(".slice"));
  const bool is_ours = is_new || read_label(level.directory, kMadeLabel);
  if (is_systemds || !(is_ours || parent == hierarchy_.mount)) return Done{};
  return enable_cpuset_below(parent);
}

Result<> CgroupRoot::enable_cpuset_below(const std::string& directory) {
  if (lists_controller(directory, "cgroup.subtree_control", "cpuset")) return Done{};
  if (!lists_controller(directory, "cgroup.controllers", "cpuset")) {
    return unusable(directory,
                    "has no cpuset controller: delegate it (Delegate=cpuset under systemd, else "
                    "+cpuset in its parent's cgroup.subtree_control)");
  }
  // Enabling cpuset beside processes would make the cgroup threaded, and its children useless.
  if (exists(directory + "/cgroup.type")) {
    const std::vector<pid_t> residents = read_pids(directory + "/cgroup.procs");
    if (residents == std::vector{getpid()}) {
      const std::string leaf = directory + "/agent";
      mkdir(leaf.c_str(), 0755);
      BINDD_TRY(move_process(getpid(), leaf));
    } else if (!residents.empty()) {
      return unusable(directory,
                      "has processes, so it cannot give cpuset to children: move them to a cgroup "
                      "below it, or name another cgroup with -cgroup_root");
    }
  }
  return write_control(directory, "cgroup.subtree_control", "+cpuset");
}

Result<> CgroupRoot::probe() {
  const std::string trial = fmt::format("{}/probe", directory_);
  BINDD_ASSIGN(const CpuSet cpus, hierarchy_.effective_cpus(directory_));
  BINDD_ASSIGN(const CpuSet mems, hierarchy_.effective_mems(directory_));
  remove_cgroup(trial);
  BINDD_TRY(create_cpuset(hierarchy_, trial, cpus, mems));
  Result<> works = check_effective(hierarchy_, trial, cpus, mems);
  remove_cgroup(trial);
  return works;
}

}  // namespace bindd
