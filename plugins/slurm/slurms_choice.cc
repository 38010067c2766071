#include "plugins/slurm/slurms_choice.h"

#include "agent/base/file.h"
#include "agent/base/text.h"
#include "plugins/slurm/translate.h"

namespace bindd::slurm {
namespace {

std::string read_or_empty(const std::string& path) {
  Result<std::string> text = read_file(path);
  return text ? std::string(trim(*text)) : "";
}

std::string job_id(spank_t spank) { return fmt::to_string(item<uint32_t>(spank, S_JOB_ID)); }

// What ConstrainCores=yes wrote. On cgroup v2 the step daemon is in step_N/slurm, and a step's CPUs
// are on step_N/user. On v1 both are step_N, and there is one only if cores are constrained.
std::string constrained_cpus(spank_t spank, Scope scope) {
  const std::string cpuset = read_or_empty("/proc/self/cpuset");
  const std::string job = fmt::format("/job_{}/", job_id(spank));
  const size_t job_start = cpuset.find(job);
  if (job_start == std::string::npos) return "";
  const size_t job_end = job_start + job.size() - 1;
  const size_t end = scope == Scope::kJob ? job_end : cpuset.find('/', job_end + 1);
  const std::string cgroup = cpuset.substr(0, end);
  std::string unified = read_or_empty(
      fmt::format("/sys/fs/cgroup{}{}/cpuset.cpus", cgroup, scope == Scope::kStep ? "/user" : ""));
  if (!unified.empty()) return unified;
  return read_or_empty(fmt::format("/sys/fs/cgroup/cpuset{}/cpuset.cpus", cgroup));
}

bool slurm_sets_masks() {
  return read_or_empty("/proc/self/maps").find("/task_affinity.so") != std::string::npos;
}

}  // namespace

CpuSet counted_cores(spank_t spank, Scope scope) {
  const char* list =
      item<char*>(spank, scope == Scope::kJob ? S_JOB_ALLOC_CORES : S_STEP_ALLOC_CORES);
  Result<CpuSet> cores = CpuSet::parse(list == nullptr ? "" : list);
  return cores ? *std::move(cores) : CpuSet();
}

std::string job_cgroup_directory(spank_t spank) {
  const std::string cgroup = job_cgroup(read_or_empty("/proc/self/cgroup"), job_id(spank));
  return cgroup.empty() ? "" : "/sys/fs/cgroup" + cgroup;
}

Result<std::optional<CpuSet>> slurms_choice(spank_t spank, Scope scope, Client& agent) {
  BINDD_ASSIGN(CpuSet cpus, CpuSet::parse(constrained_cpus(spank, scope)));
  if (cpus.empty()) {
    if (!slurm_sets_masks()) return std::optional<CpuSet>();
    BINDD_ASSIGN(const HostDescription topology, agent.call(TopologyCall{}));
    BINDD_ASSIGN(cpus, cpus_of_cores(counted_cores(spank, scope), topology));
  }
  return std::optional(std::move(cpus));
}

}  // namespace bindd::slurm
