// The cgroup of each grant that has one. The tracker watches every cgroup in this table. The
// destructor removes the empty cgroups that the agent made.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "agent/enforce/kernel_tracker.h"
#include "cgroup/job_cgroup.h"

namespace bindd {

class CgroupTable {
 public:
  explicit CgroupTable(KernelTracker& tracker) : tracker_(tracker) {}
  CgroupTable(const CgroupTable&) = delete;
  CgroupTable& operator=(const CgroupTable&) = delete;
  ~CgroupTable();

  const std::map<GrantNumber, JobCgroup>& all() const { return cgroups_; }
  JobCgroup* find(GrantNumber grant);
  // The grant's cgroup that is this directory or its nearest ancestor.
  JobCgroup* around(const std::string& directory);

  // Adds a cgroup that was just made or confined. If the watch fails, the cgroup is released.
  Result<JobCgroup*> add(Result<JobCgroup> made);
  // Adds a cgroup that an earlier agent left. The cgroup stays even if the watch fails.
  Result<> adopt(JobCgroup cgroup);
  // Removes the grant's cgroup once it is empty. A cgroup that is confined in place is restored.
  void release(GrantNumber grant);
  // Lists the grants' cgroups below `root` that have processes, and removes the others.
  std::vector<FoundCgroup> scan(const std::string& root);

 private:
  void remove_leftovers();

  KernelTracker& tracker_;
  std::map<GrantNumber, JobCgroup> cgroups_;
  std::vector<std::string> leftovers_;  // released cgroups that were not empty at the last try
};

}  // namespace bindd
