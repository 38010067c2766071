// What a job and its tasks have of this host, where a scheduler gives only the job's totals.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "agent/client/adapter.h"

namespace bindd {

// "4(x2),8", as in SLURM_JOB_CPUS_PER_NODE, is 4, 4 and 8.
Result<std::vector<int>> parse_cpus_per_host(std::string_view text);

// For each of a job's hosts, the tasks that its CPUs there suffice for.
std::vector<int> room_for_tasks(std::span<const int> cpus_per_host, int cpus_per_task,
                                std::optional<int> most_per_host = std::nullopt);

// How many of a job's tasks run on one host. Slurm decides that only when a step starts.
struct TaskCount {
  int usual = 1;  // under the block and cyclic distributions
  int most = 1;   // under any distribution

  bool operator==(const TaskCount&) const = default;
};
TaskCount tasks_on_host(int tasks, std::span<const int> room, size_t host);

// How the CPUs that were counted for a step without a request are divided among its tasks.
struct TaskShare {
  int each = 1;
  CpuUnit unit = CpuUnit::kCore;

  bool operator==(const TaskShare&) const = default;
};
TaskShare share_of_task(int tasks, int cores, int cpus);

// The totals that a script can pass to `bindctl hook`.
struct JobTotals {
  std::string cpus_per_host;
  int host_index = 0;
  int tasks = 1;
  int cpus_per_task = 1;
  std::optional<int> cpus_per_core;

  // Derives the job's `slots`, `counted` and `counted_unit` from whichever totals are given.
  Result<> complete(JobFacts& job) const;
};

}  // namespace bindd
