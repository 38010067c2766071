#include "cgroup/cgroup_table.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "cgroup/cpuset.h"

namespace bindd {

CgroupTable::~CgroupTable() {
  for (auto& [grant, cgroup] : cgroups_) {
    if (!cgroup.in_place() && !tracker_.cgroup_watch(grant).has_processes()) cgroup.release();
  }
  remove_leftovers();
}

JobCgroup* CgroupTable::find(GrantNumber grant) {
  const auto cgroup = cgroups_.find(grant);
  return cgroup == cgroups_.end() ? nullptr : &cgroup->second;
}

JobCgroup* CgroupTable::around(const std::string& directory) {
  const std::optional<GrantNumber> grant = tracker_.grant_around(directory);
  return grant ? find(*grant) : nullptr;
}

Result<> CgroupTable::adopt(JobCgroup cgroup) {
  Result<> watched =
      tracker_.watch_cgroup(cgroup.confinement(), cgroup.directory(), cgroup.in_place());
  const GrantNumber grant = cgroup.grant();
  cgroups_.insert_or_assign(grant, std::move(cgroup));
  return watched;
}

Result<JobCgroup*> CgroupTable::add(Result<JobCgroup> made) {
  if (!made) return made.error();
  const GrantNumber grant = made->grant();
  const Result<> watched = adopt(*std::move(made));
  if (watched) return find(grant);
  release(grant);
  return watched.error();
}

void CgroupTable::release(GrantNumber grant) {
  JobCgroup* const cgroup = find(grant);
  if (cgroup == nullptr) return;
  remove_leftovers();
  if (!cgroup->release()) leftovers_.push_back(cgroup->directory());
  tracker_.forget_cgroup(grant);
  cgroups_.erase(grant);
}

void CgroupTable::remove_leftovers() {
  // A walk may pause in remove_cgroup(), and another call may then change the list.
  for (std::string& directory : std::exchange(leftovers_, {})) {
    if (around(directory) == nullptr && !remove_cgroup(directory))
      leftovers_.push_back(std::move(directory));
  }
}

std::vector<FoundCgroup> CgroupTable::scan(const std::string& root) {
  std::vector<FoundCgroup> found;
  for (const std::string& directory : child_cgroups(root)) {
    if (name_of(directory).starts_with(kShieldPrefix))
      std::ranges::move(scan(directory), std::back_inserter(found));
    if (!name_of(directory).starts_with(kGrantPrefix)) continue;
    if (around(directory) == nullptr && remove_cgroup(directory)) continue;
    std::optional<Confinement> confinement = JobCgroup::describe(directory);
    if (!confinement) {
      leftovers_.push_back(directory);
    } else if (!processes_below(directory).empty()) {
      found.push_back({*std::move(confinement), {.directory = directory}});
    }
  }
  return found;
}

}  // namespace bindd
