// One grant's cpuset: a cgroup that the agent made, or another program's cgroup that is confined in
// place. The agent's cgroups lie directly below the root or a shield, even for a child binding.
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
  static Result<JobCgroup> create(CgroupRoot& root, const std::string& parent,
                                  const Confinement& confinement, const CarriedLimits& limits);
  static Result<JobCgroup> confine_in_place(CgroupRoot& root, const Confinement& confinement,
                                            const std::string& directory);
  // Wraps a cgroup that already exists.
  JobCgroup(CgroupRoot& root, Confinement confinement, CgroupRecord record)
      : root_(&root), confinement_(std::move(confinement)), record_(std::move(record)) {}

  // Records what release() needs to restore a cgroup that is about to be confined in place.
  static Result<CgroupRecord> record_in_place(const Hierarchy& hierarchy,
                                              const std::string& directory);
  // Reads back what create() wrote. Returns nothing for a foreign or an abandoned cgroup.
  static std::optional<Confinement> describe(const std::string& directory);

  const Confinement& confinement() const { return confinement_; }
  const CgroupRecord& record() const { return record_; }
  GrantNumber grant() const { return confinement_.grant; }
  const std::string& directory() const { return record_.directory; }
  bool in_place() const { return record_.in_place; }
  CarriedLimits limits() const {
    return carried_limits(hierarchy(), directory(), root_->directory());
  }

  // On cgroup v1: every process of this service belongs in the cgroup from now on.
  void follow(std::string service) { record_.service = std::move(service); }
  // Moves in the service's processes that are still outside the cgroup.
  void fetch_service_processes() const;

  // Writes the cpuset anew, and carries every thread's mask over.
  Result<> apply(const Confinement& confinement, WatchList& members);
  // Leaves the processes in the cgroup, on `cpus`. The cgroup then belongs to no grant.
  Result<> abandon(const CpuSet& cpus);
  // Removes the cgroup, or restores an in-place cgroup's cpuset. Returns false if it needs a retry.
  bool release();

 private:
  const Hierarchy& hierarchy() const { return root_->hierarchy(); }
  bool is_systemds() const;
  Result<> make(const CpuSet& mems);
  Result<> write(const CpuSet& cpus, const CpuSet& wanted_mems);
  Result<CpuSet> offer(const CpuSet& cpus) const;
  std::vector<pid_t> strays(const WatchList& members) const;

  CgroupRoot* root_;
  Confinement confinement_;
  CgroupRecord record_;
};

}  // namespace bindd
