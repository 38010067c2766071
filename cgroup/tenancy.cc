#include "cgroup/tenancy.h"

#include <fnmatch.h>

#include <algorithm>
#include <array>
#include <vector>

#include "agent/base/text.h"

namespace bindd {
namespace {

struct Manager {
  std::string_view who;
  std::string_view patterns;
  bool is_scheduler = true;
};

// A scheduler daemon's own service is not among them: it tracks no job by that.
// Slurm names a job's cgroup job_ID, and from 26.05 by its SLUID: `s` and 13 digits of base 32.
// Open Cluster Scheduler puts jobs below SLICE-jobs.slice, where the site chooses SLICE.
constexpr std::array kManagers = {
    Manager{"Slurm", "slurm slurm_* *slurmstepd*.scope job_[0-9]* s[0-9A-F]???????????[0-9A-Z]"},
    Manager{"PBS", "pbs_jobs* pbspro* torque"},
    Manager{"Grid Engine",
            "UGE UGE.slice SGE sge sge.slice ocs*.slice ocs*.scope *-jobs.slice *-shepherds.scope"},
    Manager{"LSF", "lsf lsf.slice"},
    Manager{"HTCondor", "htcondor htcondor.slice condor_*"},
    Manager{kContainerRuntime,
            "docker docker[-_]*.scope kubepods* libpod* crio-* cri-containerd-* lxc lxc.payload* "
            "machine.slice apptainer-* singularity-*",
            false},
    Manager{"another agent", "grant-[0-9]*", false},
};

Error stays(const std::string& directory, std::string_view why) {
  return {ErrorKind::kEnforcement,
          fmt::format("the process stays in {}, {}", printable(directory), why)};
}

// `left` goes from the process's cgroup upwards. A user's manager keeps terminals and other
// applications in scopes, which are no more a service than a login is.
const std::string* service_among(const std::vector<std::string>& left) {
  bool is_in_scope = false;
  for (const std::string& cgroup : left) {
    const std::string_view name = name_of(cgroup);
    if (name.ends_with(".service") && !(is_in_scope && name.starts_with("user@"))) return &cgroup;
    is_in_scope |= name.ends_with(".scope") && name != "init.scope";
  }
  return nullptr;
}

bool is_grant_of(const std::string& root, const std::string& cgroup) {
  std::string parent = parent_of(cgroup);
  if (parent != root && name_of(parent).starts_with(kShieldPrefix)) parent = parent_of(parent);
  return parent == root && name_of(cgroup).starts_with(kGrantPrefix);
}

}  // namespace

std::optional<std::string_view> manager_of(std::string_view name) {
  const std::string text(name);
  for (const Manager& manager : kManagers) {
    for (const std::string_view pattern : split(manager.patterns, ' ')) {
      if (fnmatch(std::string(pattern).c_str(), text.c_str(), 0) == 0) return manager.who;
    }
  }
  return std::nullopt;
}

bool is_schedulers_cgroup(std::string_view name) {
  const std::optional<std::string_view> manager = manager_of(name);
  return manager && std::ranges::find(kManagers, *manager, &Manager::who)->is_scheduler;
}

Result<CarriedLimits> may_leave(const Hierarchy& hierarchy, const std::string& directory,
                                const std::string& root, bool privileged, bool for_scheduler) {
  // A move leaves only the cgroups that are not above the root too.
  std::vector<std::string> left;
  for (std::string at = directory; !is_within(root, at); at = parent_of(at)) left.push_back(at);
  for (const std::string& cgroup : left) {
    const std::optional<std::string_view> manager = manager_of(name_of(cgroup));
    if (manager && !is_grant_of(root, cgroup)) {
      return stays(
          cgroup,
          fmt::format("by which {} tracks it; attach -in_place confines that cgroup as a whole",
                      *manager));
    }
  }
  if (left.empty()) return CarriedLimits{};
  if (const std::string* service = service_among(left); service && !for_scheduler) {
    return stays(*service,
                 "so that the service keeps its limits and can stop it; bind a whole service with "
                 "'bindctl unit', or start the job with 'systemd-run --scope'");
  }

  const bool is_ours = std::ranges::any_of(
      left, [&](const std::string& cgroup) { return is_grant_of(root, cgroup); });
  const bool is_login = hierarchy.unified && is_within(directory, hierarchy.mount + "/user.slice");
  if (!privileged && !is_ours && !is_login) {
    return stays(directory, "which only root may take it out of; have root attach it");
  }
  for (const std::string& cgroup : left) {
    // The agent's own cgroups on v1 have no limit but the cpuset, whatever is mounted with that.
    if (is_ours && !hierarchy.unified) break;
    if (const Result<> free = check_no_limit(hierarchy, cgroup); !free)
      return stays(cgroup, free.error().message);
  }
  if (hierarchy.unified) {
    if (const Result<> kept = check_no_program_lost(directory, root); !kept)
      return stays(directory, kept.error().message);
  }
  CarriedLimits limits = carried_limits(hierarchy, directory, root);
  // A grant's NUMA nodes came with its CPUs, and root may give a process others of both.
  if (privileged && is_ours) limits.mems = {};
  return limits;
}

}  // namespace bindd
