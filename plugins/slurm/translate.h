// From Slurm's terms to the agent's. Nothing here calls either of them.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "agent/api/answers.h"
#include "agent/base/result.h"
#include "agent/model/cpu_set.h"
#include "agent/model/request.h"

namespace bindd::slurm {

// "4(x2),8", as in SLURM_JOB_CPUS_PER_NODE, is 4, 4 and 8.
Result<std::vector<int>> parse_cpus_per_node(std::string_view text);

// Slurm lays out tasks only for a step, so a job's are shared among its nodes in proportion to
// their CPUs, rounded up. At least 1.
int tasks_on_node(int tasks, std::span<const int> cpus_per_node, size_t node);

// "0,2", as in SLURM_JOB_GPUS, is "gpu:0,gpu:2".
std::string gpu_devices(std::string_view indices);

// The CPUs of Slurm's abstract cores, which count a Topology answer's cores from left to right.
Result<CpuSet> cpus_of_cores(const CpuSet& cores, const HostDescription& host);

// The job_N directory named in the text of /proc/PID/cgroup, relative to the cgroup v2 root; empty
// if there is none.
std::string job_cgroup(std::string_view proc_cgroup, std::string_view job);

// A window says where on the host a job lies. Inside the job's own CPUs it would match nothing,
// since all the others count as busy.
PartialRequest without_window(PartialRequest request);

// What a step asks of its job's CPUs: the job's request, and over it what srun was given.
PartialRequest step_request(const PartialRequest& job, const PartialRequest& own);

// How a step that asks for nothing shares what Slurm counted for it among its tasks.
struct Share {
  int each = 1;
  std::string_view unit;  // "core" or "thread"

  bool operator==(const Share&) const = default;
};
Share share_of_task(int tasks, int cores, int cpus);

// Whether `option`, or an abbreviation of at least `shortest` characters, is among `words`.
bool has_option(std::span<const std::string_view> words, std::string_view option, size_t shortest);

}  // namespace bindd::slurm
