#include "cgroup/cgroup_enforcer.h"

#include <tuple>

#include "cgroup/cpuset.h"

namespace bindd {

CgroupEnforcer::CgroupEnforcer(std::unique_ptr<CgroupRoot> root, EventQueue events, bool strict)
    : root_(std::move(root)),
      masks_({.cpusets = root_->hierarchy()}, std::move(events)),
      strict_(strict) {}

CgroupEnforcer::~CgroupEnforcer() {
  for (auto& [grant, job] : jobs_) {
    if (!job.in_place() && !job.has_processes()) job.release();
  }
  remove_leftovers();
}

JobCgroup* CgroupEnforcer::find(GrantNumber grant) {
  const auto job = jobs_.find(grant);
  return job == jobs_.end() ? nullptr : &job->second;
}

JobCgroup* CgroupEnforcer::job_around(std::string directory) {
  for (; directory.size() > hierarchy().mount.size(); directory = parent_of(directory)) {
    const auto grant = grants_by_directory_.find(directory);
    if (grant != grants_by_directory_.end()) return find(grant->second);
  }
  return nullptr;
}

JobCgroup& CgroupEnforcer::insert(JobCgroup job) {
  const GrantNumber grant = job.confinement().grant;
  grants_by_directory_[job.directory()] = grant;
  return jobs_.insert_or_assign(grant, std::move(job)).first->second;
}

void CgroupEnforcer::release(GrantNumber grant) {
  JobCgroup* job = find(grant);
  if (job == nullptr) return;
  remove_leftovers();
  if (!job->release()) leftovers_.push_back(job->directory());
  grants_by_directory_.erase(job->directory());
  jobs_.erase(grant);
}

void CgroupEnforcer::remove_leftovers() {
  std::erase_if(leftovers_, [this](const std::string& directory) {
    return grants_by_directory_.contains(directory) || remove_cgroup(directory);
  });
}

std::optional<GrantNumber> CgroupEnforcer::grant_of(const ProcessId& process) {
  const std::optional<GrantNumber> by_mask = masks_.grant_of(process);
  if (jobs_.empty()) return by_mask;
  const JobCgroup* job = job_around(hierarchy().directory_of(process.pid).value_or(""));
  if (job == nullptr) return by_mask;
  const bool mask_is_inner = by_mask && job->confinement().cpus.contains(*masks_.cpus_of(*by_mask));
  return mask_is_inner ? by_mask : job->confinement().grant;
}

Result<> CgroupEnforcer::update(const Confinement& confinement) {
  if (JobCgroup* job = find(confinement.grant)) BINDD_TRY(job->update(confinement));
  return masks_.update(confinement);
}

// A failure shows, with its cause, when a grant next needs the root.
void CgroupEnforcer::notice_hotplug() { std::ignore = root_->prepare(); }

Result<> CgroupEnforcer::evict(GrantNumber grant, const Refuge& refuge) {
  BINDD_TRY(masks_.evict(grant, refuge));
  JobCgroup* job = find(grant);
  if (job == nullptr) return Done{};
  if (job->has_processes() && !refuge.cpus.empty()) BINDD_TRY(job->abandon(refuge.cpus));
  if (refuge.heir) BINDD_TRY(hand_over(*job, *refuge.heir));
  release(grant);
  return Done{};
}

Result<> CgroupEnforcer::hand_over(const JobCgroup& job, const Confinement& heir) {
  AttachOptions options;
  if (job.in_place()) options.method = AttachOptions::Method::kMaskOnly;
  for (const pid_t pid : processes_below(job.directory())) {
    // It may have gone along with an ancestor.
    if (!is_within(hierarchy().directory_of(pid).value_or(""), job.directory())) continue;
    const Result<ProcessId> process = identify(pid);
    const Result<Attached> attached = process ? attach(heir, *process, options) : process.error();
    if (!attached && attached.error().kind != ErrorKind::kNotFound) return attached.error();
  }
  return Done{};
}

void CgroupEnforcer::forget(GrantNumber grant) {
  masks_.forget(grant);
  release(grant);
}

bool CgroupEnforcer::has_processes(GrantNumber grant) {
  JobCgroup* job = find(grant);
  return (job != nullptr && job->has_processes()) || masks_.has_processes(grant);
}

std::vector<GrantNumber> CgroupEnforcer::take_events() {
  std::vector<GrantNumber> grants = masks_.take_events();
  for (const GrantNumber grant : grants) {
    if (JobCgroup* job = find(grant)) {
      job->watched().remove_ended();
      job->has_processes();
    }
  }
  return grants;
}

Foothold CgroupEnforcer::foothold(GrantNumber grant) const {
  Foothold masked = masks_.foothold(grant);
  const auto job = jobs_.find(grant);
  if (job == jobs_.end()) return masked;
  Foothold all = job->second.foothold();
  all.processes.insert(all.processes.end(), masked.processes.begin(), masked.processes.end());
  return all;
}

void CgroupEnforcer::restore(const Confinement& confinement, const Foothold& foothold) {
  if (!is_within(foothold.cgroup, hierarchy().mount) || !exists(foothold.cgroup)) {
    // Whatever was in a cgroup that is gone has ended, and left nothing to look for.
    Foothold rest = foothold;
    if (!foothold.cgroup.empty()) {
      std::erase_if(rest.processes, [](const ProcessId& id) { return !find_process(id); });
    }
    masks_.restore(confinement, rest);
    return;
  }
  JobCgroup& job = insert(JobCgroup::adopt(*root_, masks_.events(), confinement, foothold));
  Foothold masked;
  for (const ProcessId& process : foothold.processes) {
    const std::optional<std::string> at = hierarchy().directory_of(process.pid);
    if (!at || !find_process(process)) continue;
    if (is_within(*at, job.directory()) || *at == root_->directory()) {
      job.watched().watch(process, masks_.events(), confinement.grant);
    } else {
      masked.processes.push_back(process);
    }
  }
  masks_.restore(confinement, masked);
  if (!job.has_processes() && !job.in_place()) release(confinement.grant);
}

std::vector<FoundCgroup> CgroupEnforcer::find_cgroups() {
  std::vector<FoundCgroup> found;
  for (const std::string& directory : child_cgroups(root_->directory())) {
    if (!name_of(directory).starts_with("grant-")) continue;
    if (!grants_by_directory_.contains(directory) && remove_cgroup(directory)) continue;
    std::optional<Confinement> confinement = JobCgroup::describe(directory);
    if (!confinement) {
      leftovers_.push_back(directory);
    } else if (!processes_below(directory).empty()) {
      found.push_back({*std::move(confinement), {.cgroup = directory}});
    }
  }
  return found;
}

}  // namespace bindd
