// One grant's cpuset: a cgroup that the agent made for it, or somebody else's that is confined in
// place. The agent's own all lie directly below the root, a child binding's too.
#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "agent/enforce/cpu_controller.h"
#include "agent/enforce/watch_list.h"
#include "cgroup/cgroup_root.h"
#include "cgroup/tenancy.h"

namespace bindd {

class JobCgroup {
 public:
  static Result<JobCgroup> create(CgroupRoot& root, const Confinement& confinement,
                                  const CarriedLimits& limits);
  static Result<JobCgroup> confine_in_place(CgroupRoot& root, const Confinement& confinement,
                                            const std::string& directory);
  // One that exists already.
  JobCgroup(CgroupRoot& root, Confinement confinement, CgroupRecord record)
      : root_(&root), confinement_(std::move(confinement)), record_(std::move(record)) {}

  // What it takes to give back a cgroup that is about to be confined in place.
  static CgroupRecord record_in_place(const std::string& directory);
  // What create() wrote into the directory; nothing if it is not a grant's, or was abandoned.
  static std::optional<Confinement> describe(const std::string& directory);

  const Confinement& confinement() const { return confinement_; }
  const CgroupRecord& record() const { return record_; }
  GrantNumber grant() const { return confinement_.grant; }
  const std::string& directory() const { return record_.directory; }
  bool in_place() const { return record_.in_place; }
  CarriedLimits limits() const {
    return carried_limits(hierarchy(), directory(), root_->directory());
  }

  // Writes the cpuset anew, and carries every thread's mask over.
  Result<> apply(const Confinement& confinement, WatchList& members);
  // Leaves the processes where they are, on `cpus`, as no grant's.
  Result<> abandon(const CpuSet& cpus);
  // Removes the cgroup, or restores a borrowed one's cpuset. False if it has to be tried again.
  bool release();

 private:
  const Hierarchy& hierarchy() const { return root_->hierarchy(); }
  Result<> make(const CpuSet& mems);
  Result<> write(const CpuSet& cpus, const CpuSet& wanted_mems);
  std::vector<pid_t> strays(const WatchList& members) const;

  CgroupRoot* root_;
  Confinement confinement_;
  CgroupRecord record_;
};

}  // namespace bindd
