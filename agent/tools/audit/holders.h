// The jobs that hold CPUs, and their processes: the audit's view of the host. It only reads.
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

// A job that holds CPUs, by the agent's word or by a scheduler's cgroup.
struct Holder {
  std::string job;
  std::string source;
  std::optional<uid_t> creator;  // only the agent's jobs have one
  GrantNumber grant = 0;
  GrantNumber parent = 0;  // 0: none
  CpuSet cpus;
  std::string cgroup;
  std::vector<pid_t> pids;    // the heads of its process trees, beside those in `cgroup`
  bool has_cpuset = false;    // `cgroup` should confine all of its processes
  bool is_bound = false;      // if not, only its busy threads should be on `cpus`
  bool is_scheduled = true;   // false while it is suspended
  std::string unbound;        // why it holds nothing, though it should
  std::vector<pid_t> exempt;  // a scheduler's own helpers, which it does not bind

  std::string label() const;
};

std::vector<Holder> holders_from_status(const HostStatus& status);
// Slurm's and PBS's jobs below `directory`. One without a cpuset holds what its tasks are bound to.
std::vector<Holder> holders_from_cgroups(const Hierarchy& hierarchy, const std::string& directory);
// Slurm's adapters leave a file JOB.unbound in `directory` for each such job, even with no agent.
void note_unbound_slurm_jobs(const std::filesystem::path& directory, std::vector<Holder>& holders);

struct Thread {
  pid_t id = 0;
  CpuSet mask;
  bool is_busy = false;
  std::vector<int> ran_on;  // a CPU for each time that it was seen running
};

struct Process {
  ProcessStat stat;
  std::vector<Thread> threads;
  const Holder* holder = nullptr;  // the innermost
  bool is_in_cgroup = false;       // its holder's
};

// Every process but kernel threads and this one. A thread is busy if it runs, or waits for a CPU,
// nearly every time that it is looked at during `interval`.
std::vector<Process> sample_processes(const std::vector<Holder>& holders, Milliseconds interval);

// A scheduler may stop a job and give its CPUs to another before the agent hears of it. This takes
// each job of which a process is stopped, and none but the scheduler's own runs, for suspended.
// A job with a busy thread is taken for running, since anybody may have continued it.
void correct_suspensions(std::vector<Holder>& holders, const Hierarchy* hierarchy);

}  // namespace bindd::cli
