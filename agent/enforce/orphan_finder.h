// Finding what a job left running, without a cgroup to list it. An orphan is adopted by init or by
// a subreaper among the job's ancestors, so only their children are looked at. One that is no older
// than the job is the job's if it is in a session or process group that the job led, or has the
// job's $BINDD_JOB, or has no such variable and a mask within the grant that it cannot have
// inherited from its present parent. This is best effort: a process can shed all three.
#pragma once

#include <functional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "agent/enforce/process_tree.h"
#include "agent/model/cpu_set.h"

namespace bindd {

class OrphanFinder {
 public:
  explicit OrphanFinder(std::string job) : job_(std::move(job)) {}

  // Notes a process of the job, while it lives.
  void add(const ProcessStat& process);
  // Notes one that ended while the agent was down.
  void add_ended(const ProcessId& process);
  // The job was given masks, so that a mask within its CPUs is a sign of it.
  void trust_masks() { is_bound_ = true; }

  // The job's live orphans, but for those that are `known`.
  std::vector<ProcessStat> find(const CpuSet& cpus, ProcessTree& tree,
                                const std::function<bool(pid_t)>& known) const;

 private:
  std::vector<pid_t> possible_reapers() const;
  bool is_ours(const ProcessStat& orphan, const CpuSet& cpus) const;

  std::string job_;
  bool is_bound_ = false;
  uint64_t start_time_ = UINT64_MAX;
  std::set<pid_t> pids_;
  std::set<pid_t> parents_;
  std::set<uid_t> users_;
};

}  // namespace bindd
