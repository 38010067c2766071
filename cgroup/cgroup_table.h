// The cgroup of each grant that has one. The tracker watches a cgroup for as long as it is here. On
// destruction, those of the agent's own that are empty are removed.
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
  // The one that is this directory, or the nearest above it.
  JobCgroup* around(const std::string& directory);

  // Takes one that was just made or confined. If it cannot be watched, it is released again.
  Result<JobCgroup*> add(Result<JobCgroup> made);
  // Takes one that an earlier agent left. It stays even if that fails.
  Result<> adopt(JobCgroup cgroup);
  // Removes the grant's cgroup, now or once it is empty, or restores one that is confined in place.
  void release(GrantNumber grant);
  // The grants' cgroups below `root` that have processes. The rest are removed.
  std::vector<FoundCgroup> scan(const std::string& root);

 private:
  void remove_leftovers();

  KernelTracker& tracker_;
  std::map<GrantNumber, JobCgroup> cgroups_;
  std::vector<std::string> leftovers_;  // no grant's any more, but not empty when last tried
};

}  // namespace bindd
