#include "plugins/slurm/translate.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "agent/base/layout.h"
#include "agent/base/text.h"
#include "agent/client/job_environment.h"

namespace bindd::slurm {

std::string gpu_devices(std::string_view indices) {
  std::vector<std::string> devices;
  for (const std::string_view index : split(indices, ',')) {
    if (!index.empty()) devices.push_back(fmt::format("gpu:{}", index));
  }
  return fmt::format("{}", fmt::join(devices, ","));
}

Result<CpuSet> cpus_of_cores(const CpuSet& cores, const HostDescription& host) {
  const std::vector<CpuSet> all = cores_of(host);
  if (cores.empty() || std::cmp_greater_equal(cores.last(), all.size())) {
    return Error{ErrorKind::kEnforcement,
                 fmt::format("Slurm chose cores '{}' on a host of {}; give the node in slurm.conf "
                             "the shape that slurmd -C prints",
                             cores, count_of(std::ssize(all), "core"))};
  }
  CpuSet cpus;
  for (const int core : cores) cpus |= all[core];
  return cpus;
}

CpuSet cpus_of_step(const CpuSet& step_cores, const CpuSet& job_cores, const CpuSet& job_cpus,
                    const HostDescription& host) {
  std::vector<CpuSet> units = cores_of(host);
  if (job_cores.size() == job_cpus.size()) {
    units.clear();
    for (const int cpu : host.cpus) units.push_back(CpuSet::range(cpu, cpu));
  }
  std::erase_if(units, [&](const CpuSet& unit) { return !unit.intersects(job_cpus); });
  if (std::cmp_not_equal(units.size(), job_cores.size())) return job_cpus;
  CpuSet cpus;
  for (auto unit = units.begin(); const int core : job_cores) {
    if (step_cores.contains(core)) cpus |= *unit & job_cpus;
    ++unit;
  }
  return cpus.empty() ? job_cpus : cpus;
}

}  // namespace bindd::slurm
