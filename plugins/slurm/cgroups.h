// The cgroups that Slurm has put a step daemon in. A job's is named job_N or, from 26.05 on, by its
// SLUID; in every release and hierarchy it is the parent of step_*.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "agent/model/cpu_set.h"

namespace bindd::slurm {

struct StepCgroups {
  // From the text of /proc/PID/cgroup.
  static StepCgroups parse(std::string_view text);
  static StepCgroups of_this_process();

  // What the job's cpuset says: before the agent confines it, what ConstrainCores=yes wrote.
  CpuSet job_cpus() const;

  // Directories on cgroup v2. Both are empty on v1, and without proctrack/cgroup.
  std::string job;
  std::string step;
  // On either version. On v1 there is one only where Slurm constrains cores.
  std::string job_cpuset;
  // The 1 of step_0+1, where one step has several parts.
  std::optional<int> het_group;
};

}  // namespace bindd::slurm
