#include "plugins/slurm/cgroups.h"

#include <algorithm>
#include <climits>

#include "agent/base/file.h"
#include "agent/base/text.h"

namespace bindd::slurm {

StepCgroups StepCgroups::parse(std::string_view text) {
  StepCgroups found;
  for (const std::string_view line : split(text, '\n')) {
    const std::vector<std::string_view> fields = split(line, ':');
    if (fields.size() != 3) continue;
    const std::string_view path = fields[2];
    const size_t job_end = path.rfind("/step_");
    if (job_end == std::string_view::npos) continue;
    const std::string_view job = path.substr(0, job_end);
    const std::string_view step = path.substr(0, path.find('/', job_end + 1));
    if (const size_t plus = step.find('+', job_end); plus != std::string_view::npos) {
      const Result<int64_t> group = parse_integer(step.substr(plus + 1), 0, INT_MAX);
      if (group) found.het_group = static_cast<int>(*group);
    }
    if (fields[1].empty()) {
      found.job_cpuset = found.job = fmt::format("/sys/fs/cgroup{}", job);
      found.step = fmt::format("/sys/fs/cgroup{}", step);
    } else if (std::ranges::count(split(fields[1], ','), "cpuset") > 0) {
      found.job_cpuset = fmt::format("/sys/fs/cgroup/cpuset{}", job);
    }
  }
  return found;
}

StepCgroups StepCgroups::of_this_process() {
  const Result<std::string> text = read_file("/proc/self/cgroup");
  return text ? parse(*text) : StepCgroups();
}

CpuSet StepCgroups::job_cpus() const {
  if (job_cpuset.empty()) return {};
  const Result<std::string> list = read_file(job_cpuset + "/cpuset.cpus");
  const Result<CpuSet> cpus = CpuSet::parse(list ? *list : "");
  return cpus ? *cpus : CpuSet();
}

}  // namespace bindd::slurm
