#include "agent/tools/audit/holders.h"

#include <fnmatch.h>

#include <algorithm>
#include <ctime>

#include "agent/base/text.h"
#include "agent/enforce/host_cpus.h"
#include "agent/enforce/masks.h"

namespace bindd::cli {
namespace {

struct Layout {
  const char* source;
  const char* parent;  // patterns for the names of a job's cgroup and of its parent
  const char* name;
};

constexpr Layout kLayouts[] = {
    {"slurm", "*", "job_[0-9]*"},
    {"slurm", "*slurmstepd.scope", "s[0-9A-F]????????????"},  // a SLUID, from Slurm 26.05
    {"pbs", "jobid", "[0-9]*"},
    {"pbs", "jobs", "[0-9]*"},
    {"pbs", "torque", "[0-9]*"},
};

bool matches(const char* pattern, std::string_view name) {
  return fnmatch(pattern, std::string(name).c_str(), 0) == 0;
}

const char* scheduler_of(const std::string& directory) {
  for (const Layout& layout : kLayouts) {
    if (matches(layout.name, name_of(directory)) &&
        matches(layout.parent, name_of(parent_of(directory)))) {
      return layout.source;
    }
  }
  return nullptr;
}

// From its title, "slurmstepd: [123.extern]".
std::optional<std::string> job_of_step_daemon(pid_t pid) {
  constexpr std::string_view kTitle = "slurmstepd: [";
  const Result<std::string> title = read_file(proc_path(pid, "cmdline"));
  if (!title || !title->starts_with(kTitle)) return std::nullopt;
  return title->substr(kTitle.size(), title->find('.') - kTitle.size());
}

// Nothing if the job has no task.
std::optional<Holder> scheduler_job(const Hierarchy& hierarchy, const std::string& directory,
                                    const char* source) {
  std::string_view id = name_of(directory);
  if (id.starts_with("job_")) id.remove_prefix(4);
  Holder holder{.job = std::string(id), .source = source, .cgroup = directory, .is_bound = true};
  holder.exempt = processes_below(directory + "/step_extern");

  CpuSet masks;
  for (const pid_t pid : processes_below(directory)) {
    const std::optional<ProcessStat> task = find_process(pid);
    if (task && task->name == "slurmstepd") {
      holder.exempt.push_back(pid);
      if (holder.job.starts_with('s')) holder.job = job_of_step_daemon(pid).value_or(holder.job);
    }
    if (!task || std::count(holder.exempt.begin(), holder.exempt.end(), pid) > 0) continue;
    for (const ThreadMask& thread : masks_of(pid)) masks |= thread.cpus;
  }
  if (masks.empty()) return std::nullopt;
  const Result<CpuSet> cpuset = hierarchy.effective_cpus(directory);
  holder.has_cpuset = cpuset && !cpuset->contains(online_cpus());
  holder.cpus = holder.has_cpuset ? *cpuset : masks;
  return holder;
}

uint64_t ticks_before_now(int64_t seconds) {
  timespec now{};
  clock_gettime(CLOCK_BOOTTIME, &now);
  return std::max<int64_t>(now.tv_sec - seconds, 0) * sysconf(_SC_CLK_TCK);
}

// Not if the site chose that it is not, or if the fault is its parent's.
bool should_be_bound(const Grant& grant) {
  using enum UnboundCause;
  return grant.unbound_cause != kNotAsked && grant.unbound_cause != kParentUnbound &&
         grant.unbound_cause != kDisabled;
}

}  // namespace

std::string Holder::label() const {
  return fmt::format("job {}{}{}", printable(source), source.empty() ? "" : ":", printable(job));
}

std::vector<Holder> holders_from_status(const HostStatus& status) {
  std::vector<Holder> holders;
  for (const Grant& grant : status.jobs) {
    if (!grant.unbound.empty() && !should_be_bound(grant)) continue;
    Holder& holder = holders.emplace_back(Holder{.job = grant.job,
                                                 .source = grant.source,
                                                 .creator = grant.creator,
                                                 .grant = grant.grant,
                                                 .parent = grant.parent_grant,
                                                 .unbound = grant.unbound});
    if (!grant.unbound.empty()) continue;
    holder.owner = grant.uid;
    holder.start_time = ticks_before_now(status.now - grant.since + 2);
    holder.cpus = grant.cpus;
    holder.cgroup = grant.cgroup;
    holder.pids = grant.pids;
    holder.has_cpuset = !grant.cgroup.empty() && grant.enforcement == Enforcement::kCgroup;
    holder.is_bound = grant.instance == Instance::kSet && grant.enforcement != Enforcement::kNone;
    holder.is_scheduled = grant.state != GrantState::kSuspended;
    holder.wants_shield = holder.is_scheduled && grant.state != GrantState::kLingering &&
                          !grant.cpus.empty() &&
                          grant.binding.find("bshield=true") != std::string::npos;
  }
  for (const std::string& name : status.unknown) {
    const size_t colon = name.find(':');
    holders.push_back({.job = name.substr(colon + 1),
                       .source = name.substr(0, colon),
                       .unbound = "its scheduler lists it, and the agent does not know it"});
  }
  return holders;
}

std::vector<Holder> holders_from_cgroups(const Hierarchy& hierarchy, const std::string& directory) {
  std::vector<Holder> holders;
  std::vector<std::string> pending{directory};
  for (size_t next = 0; next < pending.size(); ++next) {
    for (std::string& child : child_cgroups(pending[next])) {
      const char* source = scheduler_of(child);
      if (source == nullptr) {
        pending.push_back(std::move(child));
      } else if (std::optional<Holder> holder = scheduler_job(hierarchy, child, source)) {
        holders.push_back(*std::move(holder));
      }
    }
  }
  return holders;
}

void note_unbound_slurm_jobs(const std::filesystem::path& directory, std::vector<Holder>& holders) {
  std::error_code absent;
  for (const auto& entry : std::filesystem::directory_iterator(directory, absent)) {
    if (entry.path().extension() != ".unbound") continue;
    const Result<std::string> reason = read_file(entry.path());
    if (!reason) continue;  // the job has just ended
    const std::string job = entry.path().stem();
    auto holder = std::ranges::find_if(
        holders, [&](const Holder& known) { return known.source == "slurm" && known.job == job; });
    if (holder == holders.end()) holder = holders.insert(holder, {.job = job, .source = "slurm"});
    holder->unbound = trim(*reason);
  }
}

}  // namespace bindd::cli
