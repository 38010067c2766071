// The audit's view of the host: the jobs that hold CPUs, and their processes. Nothing is changed.
#pragma once

#include <sys/types.h>

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "agent/api/answers.h"
#include "agent/base/time_text.h"
#include "agent/enforce/hierarchy.h"
#include "agent/enforce/process.h"
#include "agent/model/enforcement.h"

namespace bindd::cli {

// A job that holds CPUs, according to the agent or to a scheduler's cgroup.
struct Holder {
  std::string job;
  std::string source;
  std::optional<uid_t> creator;  // only the agent's jobs have one
  GrantNumber grant = 0;
  GrantNumber parent = 0;  // 0 for a top-level job
  uid_t owner = 0;
  uint64_t start_time = 0;  // shortly before the grant, in the clock ticks of a process's start
  CpuSet cpus;
  std::string cgroup;
  std::vector<pid_t> pids;    // the roots of its process trees, besides the processes in `cgroup`
  bool has_cpuset = false;    // `cgroup` should confine all of the job's processes.
  bool is_bound = false;      // If false, only the job's busy threads should be on `cpus`.
  bool is_scheduled = true;   // false while the job is suspended
  std::string unbound;        // why the job holds nothing although it should
  std::vector<pid_t> exempt;  // the scheduler's own helpers, which the scheduler does not bind
  bool wants_shield = false;  // false while the job is suspended or lingers

  std::string label() const;
};

std::vector<Holder> holders_from_status(const HostStatus& status);
// Slurm's and PBS's jobs below `directory`. A job without a cpuset holds the CPUs of its tasks.
std::vector<Holder> holders_from_cgroups(const Hierarchy& hierarchy, const std::string& directory);
// Slurm's adapters leave JOB.unbound in `directory` for each unbound job, even with no agent.
void note_unbound_slurm_jobs(const std::filesystem::path& directory, std::vector<Holder>& holders);

struct Thread {
  pid_t id = 0;
  CpuSet mask;
  bool is_busy = false;
  std::vector<int> ran_on;  // a CPU for each time that the thread was seen running
};

struct Process {
  ProcessStat stat;
  std::vector<Thread> threads;
  const Holder* holder = nullptr;  // the innermost job that has the process
  bool is_in_cgroup = false;       // whether the process is in its holder's cgroup
};

// Samples every process except kernel threads and the audit itself. A thread is busy if it runs, or
// waits for a CPU, in nearly every sample during `interval`.
std::vector<Process> sample_processes(const std::vector<Holder>& holders, Milliseconds interval);

// A scheduler may stop a job and give its CPUs to another job before the agent hears of it. So a
// job counts as suspended if one of its processes is stopped and only the scheduler's helpers run.
// A job with a busy thread counts as running, since anybody may have continued it.
void correct_suspensions(std::vector<Holder>& holders, const Hierarchy* hierarchy);

}  // namespace bindd::cli
