// The cgroups that Slurm has put a step daemon in. A job's cgroup is named job_N or, from 26.05 on,
// by its SLUID. In every release and hierarchy, the job's cgroup is the parent of step_*.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "agent/model/cpu_set.h"

namespace bindd::slurm {

struct StepCgroups {
  // Parses the text of /proc/PID/cgroup.
  static StepCgroups parse(std::string_view text);
  static StepCgroups of_this_process();

  // The CPUs of the job's cpuset. Until the agent confines it, ConstrainCores=yes decides them.
  CpuSet job_cpus() const;

  // Directories on cgroup v2. Both are empty on v1, and without proctrack/cgroup.
  std::string job;
  std::string step;
  // The directory on either version. On v1 it exists only where Slurm constrains cores.
  std::string job_cpuset;
  // The 1 of step_0+1, where one step has several parts.
  std::optional<int> het_group;
};

}  // namespace bindd::slurm
