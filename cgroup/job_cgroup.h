// One grant's cpuset: a cgroup that the agent made for it, or somebody else's that is confined in
// place. It knows whether processes are left, and raises the grant's event when that may change.
#pragma once

#include <optional>
#include <string>

#include "agent/enforce/enforcer.h"
#include "agent/enforce/watch_list.h"
#include "cgroup/cgroup_root.h"
#include "cgroup/tenancy.h"

namespace bindd {

class JobCgroup {
 public:
  static Result<JobCgroup> create(CgroupRoot& root, EventQueue& events,
                                  const Confinement& confinement, const CarriedLimits& limits);
  static Result<JobCgroup> confine_in_place(CgroupRoot& root, EventQueue& events,
                                            const Confinement& confinement,
                                            const std::string& directory);
  // One that an earlier agent set up.
  static JobCgroup adopt(CgroupRoot& root, EventQueue& events, const Confinement& confinement,
                         const Foothold& foothold);
  // What create() wrote into the directory; nothing if it is not a grant's, or was abandoned.
  static std::optional<Confinement> describe(const std::string& directory);

  const Confinement& confinement() const { return confinement_; }
  const std::string& directory() const { return directory_; }
  bool in_place() const { return in_place_; }
  WatchList& watched() { return watched_; }
  Foothold foothold() const;

  // Looks at the kernel, and sees to it that an event follows when the answer changes.
  bool has_processes();

  // Writes the cpuset anew, and carries every thread's mask over.
  Result<> update(const Confinement& confinement);
  // Leaves the processes where they are, on `refuge`, as no grant's.
  Result<> abandon(const CpuSet& refuge);
  // Removes the cgroup, or restores a borrowed one's cpuset. False if it has to be tried again.
  bool release();

 private:
  JobCgroup(CgroupRoot& root, EventQueue& events, Confinement confinement, std::string directory)
      : root_(&root),
        events_(&events),
        confinement_(std::move(confinement)),
        directory_(std::move(directory)) {}

  const Hierarchy& hierarchy() const { return root_->hierarchy(); }
  Result<> make(const CpuSet& mems);
  Result<> write(const CpuSet& cpus, const CpuSet& mems);
  Result<> watch_population();
  bool watch_members();
  std::vector<pid_t> strays();

  CgroupRoot* root_;
  EventQueue* events_;
  Confinement confinement_;
  std::string directory_;
  bool in_place_ = false;
  CpuSet original_cpus_;
  WatchList watched_;
  UniqueFd population_;  // cgroup.events, on v2
};

}  // namespace bindd
