// Finds the processes that a job left running, where no cgroup lists them. Init or a subreaper
// among the job's ancestors adopts an orphan, so only their children are examined. An orphan that
// is no older than the job belongs to the job if it shows one of three signs. It is in a session or
// process group that the job led. It has the job's $BINDD_JOB. Or it lacks that variable, and has a
// mask within the grant that did not come from its present parent. A process can shed every sign.
#pragma once

#include <functional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "agent/enforce/process_tree.h"
#include "agent/model/cpu_set.h"

namespace bindd {

// Rootless Podman's first command leaves this process for all later commands. It belongs to no job.
bool is_podmans_pause(const ProcessStat& process);

class OrphanFinder {
 public:
  explicit OrphanFinder(std::string job) : job_(std::move(job)) {}

  // Records a live process of the job.
  void add(const ProcessStat& process);
  // Records a process that ended while the agent was down.
  void add_ended(const ProcessId& process);
  // Call this if the job was given masks. A mask within the job's CPUs then counts as a sign.
  void trust_masks() { is_bound_ = true; }

  // The job's live orphans, except those for which `known` is true.
  std::vector<ProcessStat> find(const CpuSet& cpus, ProcessTree& tree,
                                const std::function<bool(pid_t)>& known) const;
  // Finds the orphans that left a job's cgroup, once the cgroup is empty. Only $BINDD_JOB is a sign
  // here, and the job's siblings may have that variable from `bindctl env`.
  std::vector<ProcessStat> find_escapees(ProcessTree& tree) const;

  bool knows_none() const { return pids_.empty(); }
  void forget_all() { *this = OrphanFinder(std::move(job_)); }

 private:
  std::vector<pid_t> possible_reapers() const;
  bool is_ours(const ProcessStat& orphan, const CpuSet& cpus) const;
  bool is_sibling(const ProcessStat& orphan) const;

  std::string job_;
  bool is_bound_ = false;
  uint64_t start_time_ = UINT64_MAX;
  std::set<pid_t> pids_;
  std::set<pid_t> parents_;
  std::set<uid_t> users_;
};

}  // namespace bindd
