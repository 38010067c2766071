#include "agent/tools/audit/findings.h"

#include <algorithm>

#include "agent/base/text.h"
#include "agent/enforce/host_cpus.h"
#include "cgroup/tenancy.h"

namespace bindd::cli {
namespace {

std::string name_process(const Process& process) {
  return fmt::format("process {} ({})", process.stat.id.pid, printable(process.stat.name));
}

bool descends_from(const Holder& inner, const Holder& outer, const std::vector<Holder>& holders) {
  for (GrantNumber above = inner.parent; above != 0;) {
    if (above == outer.grant) return true;
    const auto parent = std::ranges::find(holders, above, &Holder::grant);
    above = parent == holders.end() ? 0 : parent->parent;
  }
  return false;
}

// A container that joined the job has a cgroup of its own, with a cpuset.
bool is_in_joined_container(const Process& process, const Hierarchy* hierarchy) {
  if (hierarchy == nullptr) return false;
  const pid_t pid = process.stat.id.pid;
  const std::string directory = hierarchy->directory_of(pid).value_or("");
  return process.holder->cpus.contains(hierarchy->limit_of(pid).value_or(online_cpus())) &&
         std::ranges::any_of(split(directory, '/'), [](std::string_view name) {
           return manager_of(name) == kContainerRuntime;
         });
}

std::optional<Finding> find_escape(const Process& process, const Hierarchy* hierarchy) {
  const Holder& holder = *process.holder;
  const pid_t pid = process.stat.id.pid;
  if (!holder.is_scheduled || std::count(holder.exempt.begin(), holder.exempt.end(), pid) > 0) {
    return std::nullopt;
  }
  // Podman always moves the monitor of a container to a cgroup of its own.
  if (process.stat.name == "conmon") return std::nullopt;
  CpuSet outside;
  int escapees = 0;
  for (const Thread& thread : process.threads) {
    if (holder.cpus.contains(thread.mask) || !(holder.is_bound || thread.is_busy)) continue;
    outside |= thread.mask - holder.cpus;
    ++escapees;
  }
  if (escapees > 0) {
    const std::string who = process.threads.size() == 1
                                ? name_process(process)
                                : fmt::format("{} of the {} threads of {}", escapees,
                                              process.threads.size(), name_process(process));
    return Finding{FindingKind::kEscape, &holder, pid, outside,
                   fmt::format("{} holds {}, but {} may also run on {}", holder.label(),
                               name_cpus(holder.cpus), who, name_cpus(outside))};
  }
  if (!holder.has_cpuset || process.is_in_cgroup || is_in_joined_container(process, hierarchy))
    return std::nullopt;
  return Finding{FindingKind::kEscape,
                 &holder,
                 pid,
                 {},
                 fmt::format("{} of {} has left the cgroup {}", name_process(process),
                             holder.label(), printable(holder.cgroup))};
}

// The most crowded of the masks that the job's busy threads have.
std::optional<Finding> find_crowding(const Holder& holder, const std::vector<Process>& processes) {
  struct Group {
    CpuSet mask;
    int threads = 0;
    pid_t pid = 0;
  };
  std::map<std::string, Group> groups;
  for (const Process& process : processes) {
    if (process.holder != &holder) continue;
    for (const Thread& thread : process.threads) {
      if (!thread.is_busy) continue;
      const Group first{thread.mask, 0, process.stat.id.pid};
      ++groups.emplace(thread.mask.to_string(), first).first->second.threads;
    }
  }
  std::optional<Group> worst;
  for (const auto& [name, group] : groups) {
    Group crowd{group.mask, 0, group.pid};
    for (const auto& [other_name, other] : groups) {
      if (group.mask.contains(other.mask)) crowd.threads += other.threads;
    }
    const int room = crowd.mask.size();
    if (crowd.threads <= room) continue;
    if (!worst || crowd.threads * worst->mask.size() > worst->threads * room) worst = crowd;
  }
  if (!worst) return std::nullopt;
  const CpuSet spare = holder.cpus - worst->mask;
  return Finding{
      FindingKind::kCrowding, &holder, worst->pid, worst->mask,
      fmt::format("{} has {} busy threads on {}{}", holder.label(), worst->threads,
                  name_cpus(worst->mask),
                  spare.empty() ? "" : fmt::format(", though it also holds {}", name_cpus(spare)))};
}

// A busy process of no job, for each outermost job on whose CPUs it was seen more than once.
void find_stranger(const Process& process, const std::vector<Holder>& holders,
                   std::vector<Finding>& findings) {
  for (const Holder& holder : holders) {
    if (!holder.is_scheduled) continue;
    CpuSet taken;
    int sightings = 0;
    for (const Thread& thread : process.threads) {
      for (const int cpu : thread.ran_on) {
        if (!thread.is_busy || !holder.cpus.contains(cpu)) continue;
        taken.insert(cpu);
        ++sightings;
      }
    }
    const bool is_inner =
        holder.parent != 0 && std::ranges::count(holders, holder.parent, &Holder::grant) > 0;
    if (sightings < 2 || is_inner) continue;
    findings.push_back({FindingKind::kStranger, &holder, process.stat.id.pid, taken,
                        fmt::format("{} is in no job, and busy on {} of {}", name_process(process),
                                    name_cpus(taken), holder.label())});
  }
}

}  // namespace

std::vector<Finding> find_unbound(const std::vector<Holder>& holders) {
  std::vector<Finding> findings;
  for (const Holder& holder : holders) {
    if (holder.unbound.empty()) continue;
    findings.push_back(
        {FindingKind::kUnbound,
         &holder,
         0,
         {},
         fmt::format("{} runs unbound: {}", holder.label(), printable(holder.unbound))});
  }
  return findings;
}

std::vector<Finding> find_overlaps(const std::vector<Holder>& holders) {
  std::vector<Finding> findings;
  for (auto one = holders.begin(); one != holders.end(); ++one) {
    for (auto other = std::next(one); other != holders.end(); ++other) {
      if (!one->is_scheduled || !other->is_scheduled || !one->cpus.intersects(other->cpus) ||
          descends_from(*one, *other, holders) || descends_from(*other, *one, holders)) {
        continue;
      }
      const CpuSet shared = one->cpus & other->cpus;
      findings.push_back(
          {FindingKind::kOverlap, &*one, 0, shared,
           fmt::format("{} and {} share {}", one->label(), other->label(), name_cpus(shared))});
    }
  }
  return findings;
}

std::vector<Finding> find_wrong_cpusets(const std::vector<Holder>& holders,
                                        const Hierarchy& hierarchy) {
  std::vector<Finding> findings;
  const CpuSet online = online_cpus();
  for (const Holder& holder : holders) {
    if (!holder.has_cpuset || !holder.is_scheduled) continue;
    const Result<CpuSet> effective = hierarchy.effective_cpus(holder.cgroup);
    const CpuSet expected = holder.cpus & online;
    if (effective ? *effective == expected : !exists(holder.cgroup)) continue;
    const CpuSet has = effective ? *effective : online;
    findings.push_back({FindingKind::kCpuset, &holder, 0, (has - expected) | (expected - has),
                        fmt::format("{} holds {}, but its cgroup {} has {}", holder.label(),
                                    name_cpus(holder.cpus), printable(holder.cgroup),
                                    effective ? name_cpus(has) : "lost the cpuset controller")});
  }
  return findings;
}

std::vector<Finding> find_misplaced_threads(const std::vector<Holder>& holders,
                                            const std::vector<Process>& processes,
                                            const Hierarchy* hierarchy) {
  std::vector<Finding> findings;
  for (const Process& process : processes) {
    if (process.holder == nullptr) continue;
    if (std::optional<Finding> escape = find_escape(process, hierarchy))
      findings.push_back(*escape);
  }
  for (const Holder& holder : holders) {
    if (std::optional<Finding> crowd = find_crowding(holder, processes)) findings.push_back(*crowd);
  }
  for (const Process& process : processes) {
    if (process.holder == nullptr) find_stranger(process, holders, findings);
  }
  return findings;
}

}  // namespace bindd::cli
