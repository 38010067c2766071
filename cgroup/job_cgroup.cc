#include "cgroup/job_cgroup.h"

#include <set>
#include <tuple>

#include "agent/base/text.h"
#include "agent/enforce/host_cpus.h"
#include "agent/enforce/masks.h"
#include "cgroup/cpuset.h"
#include "cgroup/partition.h"
#include "cgroup/unit_cpus.h"

namespace bindd {
namespace {

constexpr std::string_view kNoteLabel = "note";

// A grant's number comes again only after all state was lost, while old processes may live on.
std::string vacant_directory(const std::string& parent, GrantNumber grant) {
  const std::string plain = fmt::format("{}/{}{}", parent, kGrantPrefix, grant);
  std::string directory = plain;
  for (int other = 1; exists(directory) && !remove_cgroup(directory); ++other) {
    directory = fmt::format("{}.{}", plain, other);
  }
  return directory;
}

}  // namespace

Result<JobCgroup> JobCgroup::create(CgroupRoot& root, const std::string& parent,
                                    const Confinement& confinement, const CarriedLimits& limits) {
  JobCgroup job(root, confinement, {vacant_directory(parent, confinement.grant)});
  const CpuSet& mems = confinement.mems.empty() ? limits.mems : confinement.mems;
  Result<> made = job.make(mems);
  if (!made && root.prepare()) made = job.make(mems);
  if (made && limits.max_tasks != CarriedLimits::kNoLimit) {
    made = write_control(job.directory(), "pids.max", std::to_string(limits.max_tasks));
  }
  if (!made) {
    remove_cgroup(job.directory());
    return made.error();
  }
  write_label(job.directory(), kNoteLabel, confinement.note);
  return job;
}

Result<> JobCgroup::make(const CpuSet& mems) {
  CpuSet cpus = confinement_.cpus;
  CpuSet written_mems = mems;
  if (!hierarchy().unified) {
    // v1 takes no offline CPU, and no process while it has no memory.
    cpus &= online_cpus();
    if (mems.empty()) {
      BINDD_ASSIGN(written_mems, hierarchy().effective_mems(root_->directory()));
    }
  }
  BINDD_TRY(create_cpuset(hierarchy(), directory(), cpus, written_mems));
  Result<> works = check_effective(hierarchy(), directory(), confinement_.cpus, mems);
  if (!works) remove_cgroup(directory());
  return works;
}

Result<JobCgroup> JobCgroup::confine_in_place(CgroupRoot& root, const Confinement& confinement,
                                              const std::string& directory) {
  BINDD_ASSIGN(CgroupRecord record, record_in_place(root.hierarchy(), directory));
  JobCgroup job(root, confinement, std::move(record));
  const Result<> written = job.write(confinement.cpus, confinement.mems);
  if (written) return job;
  job.release();
  return written.error();
}

Result<CgroupRecord> JobCgroup::record_in_place(const Hierarchy& hierarchy,
                                                const std::string& directory) {
  CgroupRecord record{directory, /*in_place=*/true, read_cpus(directory, "cpuset.cpus")};
  if (hierarchy.unified && is_system_unit(directory, hierarchy.mount)) {
    if (directory.ends_with(".service")) record.service = directory;
    BINDD_ASSIGN(record.original_cpus, cpus_of_unit(directory));
  }
  return record;
}

std::optional<Confinement> JobCgroup::describe(const std::string& directory) {
  const std::string_view name = name_of(directory);
  if (!name.starts_with(kGrantPrefix)) return std::nullopt;
  const Result<int64_t> grant =
      parse_integer(split(name.substr(kGrantPrefix.size()), '.').front(), 0, INT64_MAX);
  const std::optional<std::string> note = read_label(directory, kNoteLabel);
  const Result<CpuSet> cpus = read_list(directory + "/cpuset.cpus");
  const Result<CpuSet> mems = read_list(directory + "/cpuset.mems");
  if (!grant || !note || !cpus || !mems) return std::nullopt;
  const bool has_all_memory =
      read_control(parent_of(directory), "cpuset.mems") == mems->to_string();
  return Confinement{static_cast<GrantNumber>(*grant), *cpus, has_all_memory ? CpuSet() : *mems,
                     *note};
}

Result<> JobCgroup::apply(const Confinement& confinement, WatchList& members) {
  BINDD_TRY(check_descriptors());
  const Result<CpuSet> effective = hierarchy().effective_cpus(directory());
  if (!effective && !exists(directory())) return Done{};
  const CpuChange change{confinement_.cpus, confinement_.cpus & (effective ? *effective : CpuSet()),
                         confinement.cpus, confinement.cpus & online_cpus(), confinement.moves};
  // With all of its CPUs offline the kernel runs the job elsewhere, until one returns.
  if (change.usable_now.empty()) return Done{};

  const std::vector<pid_t> outside = strays(members);
  std::vector<pid_t> pids = processes_below(directory());
  pids.insert(pids.end(), outside.begin(), outside.end());
  std::vector<ThreadMask> plan = plan_masks(pids, change, members);

  if (!in_place()) BINDD_TRY(root_->prepare());
  if (Result<> written = write(confinement.cpus, confinement.mems); !written) {
    std::ignore = write(confinement_.cpus, confinement_.mems);
    return written;
  }
  for (const pid_t pid : outside) std::ignore = move_process(pid, directory());
  if (!in_place() && !confinement.note.empty()) {
    write_label(directory(), kNoteLabel, confinement.note);
  }
  members.move_to(confinement.cpus, confinement.moves);
  confinement_ = confinement;

  // A cgroup below a borrowed one may be narrower still, so there the cpuset has the last word.
  const Result<> applied =
      apply_masks(std::move(plan), change, [&] { return processes_below(directory()); });
  return in_place() ? Done{} : applied;
}

// The job's processes that are no longer in its cgroup: somebody moved them, or the last CPU of a
// v1 cpuset went offline, upon which the kernel moves them to the parent for good.
std::vector<pid_t> JobCgroup::strays(const WatchList& members) const {
  if (in_place()) return {};
  std::set<pid_t> strays;
  for (const ProcessId& process : members.processes()) {
    const std::optional<std::string> at = hierarchy().directory_of(process.pid);
    if (!at || is_within(*at, directory()) || !find_process(process)) continue;
    const auto its = may_leave(hierarchy(), *at, root_->directory(), /*privileged=*/true);
    if (its && limits().is_as_strict_as(*its)) strays.insert(process.pid);
  }
  if (root_->directory() == hierarchy().mount) return {strays.begin(), strays.end()};
  const std::vector<pid_t> in_root = read_pids(root_->directory() + "/cgroup.procs");
  const auto nearest = members.nearest(in_root);
  for (const pid_t pid : in_root) {
    if (nearest.at(pid) || variable_of(pid, "BINDD_JOB") == confinement_.job) strays.insert(pid);
  }
  return {strays.begin(), strays.end()};
}

void JobCgroup::fetch_service_processes() const {
  // A process that has been moved has its children inside, so the rounds soon find nothing new.
  constexpr int kMostRounds = 8;
  bool has_moved = true;
  for (int round = 0; has_moved && round < kMostRounds; ++round) {
    has_moved = false;
    for (const pid_t pid : processes_below(record_.service)) {
      // A process in any other cpuset was put there on purpose, as a child binding's process is.
      if (hierarchy().directory_of(pid) != hierarchy().mount) continue;
      has_moved |= static_cast<bool>(move_process(pid, directory()));
    }
  }
}

bool JobCgroup::is_systemds() const {
  return in_place() && hierarchy().unified && is_system_unit(directory(), hierarchy().mount);
}

// Empty `wanted_mems` leave the memory as it is.
Result<> JobCgroup::write(const CpuSet& cpus, const CpuSet& wanted_mems) {
  if (is_systemds()) BINDD_TRY(set_cpus_of_unit(record_, confinement_.cpus, cpus));
  const CpuSet mems = within_mems_limit(directory(), wanted_mems);
  BINDD_TRY(resize_cpuset(hierarchy(), directory(), "cpuset.cpus",
                          hierarchy().unified ? cpus : cpus & online_cpus()));
  if (!mems.empty()) BINDD_TRY(resize_cpuset(hierarchy(), directory(), "cpuset.mems", mems));
  return check_effective(hierarchy(), directory(), cpus, mems);
}

// Those of `cpus` that the parent can give this cgroup. A shield that is down is widened for that.
Result<CpuSet> JobCgroup::offer(const CpuSet& cpus) const {
  const std::string parent = parent_of(directory());
  if (parent != root_->directory() && !is_partition(parent)) {
    BINDD_ASSIGN(const CpuSet all, hierarchy().effective_cpus(root_->directory()));
    BINDD_TRY(write_list(hierarchy(), parent, "cpuset.cpus",
                         read_cpus(parent, "cpuset.cpus") | (cpus & all)));
  }
  BINDD_ASSIGN(const CpuSet offered, hierarchy().effective_cpus(parent));
  if (offered.intersects(cpus)) return cpus & offered;
  return Error{ErrorKind::kEnforcement,
               fmt::format("the cgroup {} lacks {}", printable(parent), name_cpus(cpus))};
}

Result<> JobCgroup::abandon(const CpuSet& cpus) {
  if (in_place()) {
    release();
  } else {
    BINDD_TRY(root_->prepare());
    BINDD_ASSIGN(const CpuSet offered, offer(cpus));
    BINDD_TRY(write(offered, {}));
    remove_label(directory(), kNoteLabel);
  }
  for (const pid_t pid : processes_below(directory())) {
    const CpuSet limit = hierarchy().limit_of(pid).value_or(cpus);
    BINDD_TRY(bind_process(pid, limit.intersects(cpus) ? cpus & limit : limit));
  }
  return Done{};
}

bool JobCgroup::release() {
  if (!in_place()) return remove_cgroup(directory());
  if (is_systemds()) restore_cpus_of_unit(record_);
  const std::string parent = parent_of(directory());
  // A cpuset in use cannot be emptied, and a v1 one takes no CPU that its parent has lost.
  if (!resize_cpuset(hierarchy(), directory(), "cpuset.cpus", record_.original_cpus)) {
    if (const Result<CpuSet> all = hierarchy().effective_cpus(parent)) {
      std::ignore = resize_cpuset(
          hierarchy(), directory(), "cpuset.cpus",
          all->intersects(record_.original_cpus) ? *all & record_.original_cpus : *all);
    }
  }
  const Result<CpuSet> mems = read_list(directory() + "/cpuset.mems");
  if (!confinement_.mems.empty() && mems && *mems == confinement_.mems) {
    if (const Result<CpuSet> all = hierarchy().effective_mems(parent)) {
      std::ignore = resize_cpuset(hierarchy(), directory(), "cpuset.mems", *all);
    }
  }
  return true;
}

}  // namespace bindd
