// The partition of each job that has a shield. It is ROOT/shield-GRANT, which has no process, and
// holds the cgroups of the job and of its children. A service's own cgroup serves as its partition.
//
// The kernel readily invalidates a partition that changes. So a shield is lowered while its job's
// CPUs change: call make_room(), then change the job's cgroups, and then call settle().
#pragma once

#include <map>
#include <set>
#include <string>

#include "agent/enforce/controller.h"
#include "cgroup/cgroup_root.h"

namespace bindd {

class Shields {
 public:
  explicit Shields(CgroupRoot& root) : root_(root) {}

  // The CPUs of the shields that are up.
  CpuSet cpus() const;
  // The shielded CPUs that a cgroup would have if no shield were up.
  CpuSet taken_from(const std::string& directory) const;
  std::string directory_of(const Shield& shield) const;
  bool is_in_place(const Shield& shield) const;

  // Makes a new shield, and raises it.
  Result<> add(const Shield& shield);
  // Raises a shield in a service's cgroup, which must have the shield's CPUs already.
  Result<> add_in_place(const Shield& shield, const std::string& service);
  Result<> make_room(const Shield& shield);
  // Gives the shield exactly its CPUs, and raises or lowers it.
  Result<> settle(const Shield& shield);
  // Lowers the grant's shield, if it has one. The cgroup goes once it has no process.
  void remove(GrantNumber grant);

  // Call this at the start. Each shield that is found is removed later, unless recover() names it.
  void scan();
  void recover(const Shield& shield, const CgroupRecord& cgroup);
  void remove_leftovers();

 private:
  struct Entry {
    std::string service;  // the cgroup, if it belongs to a service
    CpuSet raised;
  };

  const Hierarchy& hierarchy() const { return root_.hierarchy(); }
  Result<> create(const Shield& shield);
  void narrow_abandoned_cgroups(const CpuSet& cpus) const;

  CgroupRoot& root_;
  std::map<GrantNumber, Entry> shields_;
  std::set<std::string> leftovers_;
};

}  // namespace bindd
