// From Slurm's terms to the agent's. Nothing here calls either of them.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "agent/api/messages.h"
#include "agent/model/cpu_set.h"

namespace bindd::slurm {

// "4(x2),8", as in SLURM_JOB_CPUS_PER_NODE, is 4, 4 and 8.
Result<std::vector<int>> parse_cpus_per_node(std::string_view text);

// How many of a job's tasks run on one node. Slurm settles that only for each step.
struct TaskCount {
  int usual = 1;  // by the block and cyclic distributions
  int most = 1;   // by any

  bool operator==(const TaskCount&) const = default;
};
// `room` has, for each of the job's nodes, the tasks that its CPUs there suffice for.
TaskCount tasks_on_node(int tasks, std::span<const int> room, size_t node);

// "0,2", as in SLURM_JOB_GPUS, is "gpu:0,gpu:2".
std::string gpu_devices(std::string_view indices);

// The CPUs of Slurm's abstract cores, which count the host's from left to right.
Result<CpuSet> cpus_of_cores(const CpuSet& cores, const HostDescription& host);

// The CPUs of `step_cores`, given that `job_cores` are `job_cpus`. It holds also where slurm.conf
// passes threads off as cores, or leaves cores out. All of `job_cpus` if the two do not match.
CpuSet cpus_of_step(const CpuSet& step_cores, const CpuSet& job_cores, const CpuSet& job_cpus,
                    const HostDescription& host);

// How a step that asks for nothing shares what Slurm counted for it among its tasks.
struct Share {
  int each = 1;
  CpuUnit unit = CpuUnit::kCore;

  bool operator==(const Share&) const = default;
};
Share share_of_task(int tasks, int cores, int cpus);

}  // namespace bindd::slurm
