#include "cgroup/shields.h"

#include <tuple>
#include <utility>

#include "agent/base/text.h"
#include "agent/enforce/host_cpus.h"
#include "cgroup/cpuset.h"
#include "cgroup/job_cgroup.h"
#include "cgroup/partition.h"
#include "cgroup/tenancy.h"

namespace bindd {

CpuSet Shields::cpus() const {
  CpuSet cpus;
  for (const auto& [grant, entry] : shields_) cpus |= entry.raised;
  return cpus;
}

CpuSet Shields::taken_from(const std::string& directory) const {
  CpuSet taken = cpus();
  for (std::string at = directory; is_within(at, hierarchy().mount); at = parent_of(at)) {
    if (const CpuSet own = read_cpus(at, "cpuset.cpus"); !own.empty()) taken &= own;
  }
  return taken;
}

bool Shields::is_in_place(const Shield& shield) const {
  const auto entry = shields_.find(shield.grant);
  return entry != shields_.end() && !entry->second.service.empty();
}

std::string Shields::directory_of(const Shield& shield) const {
  if (is_in_place(shield)) return shields_.at(shield.grant).service;
  return fmt::format("{}/{}{}", root_.directory(), kShieldPrefix, shield.grant);
}

Result<> Shields::add(const Shield& shield) {
  BINDD_TRY(root_.prepare());
  BINDD_TRY(check_has_partitions(hierarchy(), root_.directory()));
  // Grant numbers start again if all state is lost, while old processes may live on.
  if (const std::string directory = directory_of(shield); !remove_cgroup(directory)) {
    return Error{ErrorKind::kEnforcement,
                 fmt::format("an earlier job still runs in {}; try again", printable(directory))};
  }
  return settle(shield);
}

Result<> Shields::add_in_place(const Shield& shield, const std::string& service) {
  shields_[shield.grant].service = service;
  return settle(shield);
}

Result<> Shields::create(const Shield& shield) {
  const std::string directory = directory_of(shield);
  BINDD_TRY(root_.prepare());
  BINDD_TRY(create_cpuset(hierarchy(), directory, shield.cpus, {}));
  const std::string controllers = read_control(root_.directory(), "cgroup.subtree_control");
  for (const std::string_view name : words_of(controllers))
    BINDD_TRY(write_control(directory, "cgroup.subtree_control", fmt::format("+{}", name)));
  return Done{};
}

Result<> Shields::make_room(const Shield& shield) {
  const std::string directory = directory_of(shield);
  Entry& entry = shields_[shield.grant];
  if (!exists(directory)) return entry.service.empty() ? create(shield) : Done{};
  const CpuSet present = read_cpus(directory, "cpuset.cpus");
  if (present == shield.cpus) return Done{};
  dissolve_partition(hierarchy(), directory);
  entry.raised = {};
  if (!entry.service.empty()) return Done{};
  return write_list(hierarchy(), directory, "cpuset.cpus", present | shield.cpus);
}

Result<> Shields::settle(const Shield& shield) {
  BINDD_TRY(make_room(shield));
  const std::string directory = directory_of(shield);
  Entry& entry = shields_.at(shield.grant);
  entry.raised = {};
  if (entry.service.empty())
    BINDD_TRY(write_list(hierarchy(), directory, "cpuset.cpus", shield.cpus));
  // A partition needs a CPU that is online. The agent applies every grant again after a hotplug.
  if (!shield.is_up || !shield.cpus.intersects(online_cpus()) || !exists(directory)) {
    dissolve_partition(hierarchy(), directory);
    return Done{};
  }
  narrow_abandoned_cgroups(shield.cpus);
  BINDD_TRY(make_partition(hierarchy(), directory, shield.cpus));
  entry.raised = shield.cpus;
  return Done{};
}

// `release -force` leaves processes in cgroups that name free CPUs, which would block a partition.
void Shields::narrow_abandoned_cgroups(const CpuSet& cpus) const {
  for (const std::string& directory : child_cgroups(root_.directory())) {
    const CpuSet own = read_cpus(directory, "cpuset.cpus");
    if (!own.intersects(cpus)) continue;
    const bool is_abandoned = name_of(directory).starts_with(kGrantPrefix)
                                  ? !JobCgroup::describe(directory)
                                  : leftovers_.contains(directory);
    const Result<CpuSet> offered = hierarchy().effective_cpus(root_.directory());
    if (!is_abandoned || !offered) continue;
    std::ignore = write_list(hierarchy(), directory, "cpuset.cpus",
                             (cpus.contains(own) ? *offered : own) - cpus);
  }
}

void Shields::remove(GrantNumber grant) {
  if (const auto entry = shields_.find(grant); entry != shields_.end()) {
    const std::string directory = directory_of({grant});
    dissolve_partition(hierarchy(), directory);
    if (entry->second.service.empty()) leftovers_.insert(directory);
    shields_.erase(entry);
  }
  remove_leftovers();
}

void Shields::scan() {
  for (const std::string& directory : child_cgroups(root_.directory())) {
    if (name_of(directory).starts_with(kShieldPrefix)) leftovers_.insert(directory);
  }
  // An empty shield protects nobody. If its job still exists, settle() makes the shield again.
  std::erase_if(leftovers_, [this](const std::string& directory) {
    if (!processes_below(directory).empty()) return false;
    dissolve_partition(hierarchy(), directory);
    return remove_cgroup(directory);
  });
  trim_ancestors(hierarchy());
}

void Shields::recover(const Shield& shield, const CgroupRecord& cgroup) {
  shields_[shield.grant] = {cgroup.service, shield.is_up ? shield.cpus : CpuSet()};
  leftovers_.erase(directory_of(shield));
}

void Shields::remove_leftovers() {
  // A walk may pause in remove_cgroup(), and another call may then change the set.
  for (const std::string& directory : std::exchange(leftovers_, {})) {
    if (is_partition(directory)) dissolve_partition(hierarchy(), directory);
    if (!remove_cgroup(directory)) leftovers_.insert(directory);
  }
}

}  // namespace bindd
