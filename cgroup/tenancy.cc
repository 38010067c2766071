#include "cgroup/tenancy.h"

#include <fnmatch.h>

#include <algorithm>
#include <array>

#include "agent/base/text.h"
#include "cgroup/cpuset.h"

namespace bindd {
namespace {

struct Manager {
  std::string_view who;
  std::string_view patterns;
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
    Manager{"a container runtime",
            "docker docker-*.scope kubepods* libpod* crio-* cri-containerd-* lxc lxc.payload* "
            "machine.slice apptainer-* singularity-*"},
    Manager{"another agent", "grant-[0-9]*"},
};

constexpr std::array kLimitFiles = {"memory.max", "memory.high", "memory.swap.max", "cpu.max",
                                    "io.max"};

Error stays(const std::string& directory, std::string_view why) {
  return {ErrorKind::kEnforcement, fmt::format("it stays in {}, {}", printable(directory), why)};
}

bool is_limit(std::string_view value) { return !value.empty() && !value.starts_with("max"); }

// Lowers `limits.max_tasks` to the cgroup's.
void carry_task_limit(const std::string& directory, CarriedLimits& limits) {
  const Result<int64_t> here = parse_integer(read_control(directory, "pids.max"), 0, INT64_MAX);
  const Result<int64_t> so_far = parse_integer(limits.max_tasks, 0, INT64_MAX);
  if (here && (!so_far || *here < *so_far)) limits.max_tasks = std::to_string(*here);
}

CpuSet memory_limit(const Hierarchy& hierarchy, std::string directory, const std::string& root) {
  const Result<CpuSet> offered = hierarchy.effective_mems(root);
  for (; offered && !is_within(root, directory); directory = parent_of(directory)) {
    const Result<CpuSet> mems = hierarchy.effective_mems(directory);
    if (mems) return mems->contains(*offered) ? CpuSet() : *mems;
  }
  return {};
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

Result<CarriedLimits> may_leave(const Hierarchy& hierarchy, const std::string& directory,
                                const std::string& root, bool privileged) {
  // A move leaves only the cgroups that are not above the root too.
  std::vector<std::string> left;
  for (std::string at = directory; !is_within(root, at); at = parent_of(at)) left.push_back(at);
  for (const std::string& cgroup : left) {
    const bool is_our_grant =
        parent_of(cgroup) == root && name_of(cgroup).starts_with(kGrantPrefix);
    const std::optional<std::string_view> manager = manager_of(name_of(cgroup));
    if (manager && !is_our_grant) {
      return stays(
          cgroup,
          fmt::format("by which {} tracks it; attach -in_place confines that cgroup as a whole",
                      *manager));
    }
  }
  if (privileged || left.empty()) return CarriedLimits{};

  const bool is_ours = is_within(directory, root) && name_of(left.back()).starts_with(kGrantPrefix);
  const bool is_login = hierarchy.unified && is_within(directory, hierarchy.mount + "/user.slice");
  if (!is_ours && !is_login) {
    return stays(directory, "which only root may take it out of; have root attach it");
  }
  CarriedLimits limits{.mems = memory_limit(hierarchy, directory, root)};
  if (!hierarchy.unified) return limits;
  for (const std::string& cgroup : left) {
    for (const char* file : kLimitFiles) {
      if (is_limit(read_control(cgroup, file))) {
        return stays(cgroup, fmt::format("whose {} it would escape; have root attach it", file));
      }
    }
    carry_task_limit(cgroup, limits);
  }
  return limits;
}

}  // namespace bindd
