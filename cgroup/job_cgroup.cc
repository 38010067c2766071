#include "cgroup/job_cgroup.h"

#include <sys/epoll.h>

#include <array>
#include <set>
#include <tuple>

#include "agent/base/text.h"
#include "agent/enforce/host_cpus.h"
#include "agent/enforce/masks.h"
#include "cgroup/cpuset.h"

namespace bindd {
namespace {

constexpr std::string_view kPrefix = "grant-";
constexpr std::string_view kNoteLabel = "note";
// One live member proves that the cgroup is not empty; a few save looking again as each ends.
constexpr size_t kMembersToWatch = 16;
constexpr int kMostListings = 16;

// A grant's number comes again only after all state was lost, while old processes may live on.
std::string vacant_directory(const std::string& root, GrantNumber grant) {
  const std::string plain = fmt::format("{}/{}{}", root, kPrefix, grant);
  std::string directory = plain;
  for (int other = 1; exists(directory) && !remove_cgroup(directory); ++other) {
    directory = fmt::format("{}.{}", plain, other);
  }
  return directory;
}

}  // namespace

Result<JobCgroup> JobCgroup::create(CgroupRoot& root, EventQueue& events,
                                    const Confinement& confinement, const CarriedLimits& limits) {
  if (!limits.mems.empty() && !limits.mems.contains(confinement.mems)) {
    return Error{ErrorKind::kDenied, fmt::format("NUMA nodes {} are outside the caller's cpuset",
                                                 confinement.mems - limits.mems)};
  }
  JobCgroup job(root, events, confinement, vacant_directory(root.directory(), confinement.grant));
  const CpuSet& mems = confinement.mems.empty() ? limits.mems : confinement.mems;
  Result<> made = job.make(mems);
  if (!made && root.prepare()) made = job.make(mems);
  if (made && !limits.max_tasks.empty()) {
    made = write_control(job.directory_, "pids.max", limits.max_tasks);
  }
  if (made) made = job.watch_population();
  if (!made) {
    remove_cgroup(job.directory_);
    return made.error();
  }
  write_label(job.directory_, kNoteLabel, confinement.note);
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
  BINDD_TRY(create_cpuset(hierarchy(), directory_, cpus, written_mems));
  Result<> works = check_effective(hierarchy(), directory_, confinement_.cpus, mems);
  if (!works) remove_cgroup(directory_);
  return works;
}

Result<JobCgroup> JobCgroup::confine_in_place(CgroupRoot& root, EventQueue& events,
                                              const Confinement& confinement,
                                              const std::string& directory) {
  JobCgroup job(root, events, confinement, directory);
  job.in_place_ = true;
  if (Result<CpuSet> cpus = read_list(directory + "/cpuset.cpus")) job.original_cpus_ = *cpus;
  Result<> written = job.write(confinement.cpus, confinement.mems);
  if (written) written = job.watch_population();
  if (written) return job;
  job.release();
  return written.error();
}

JobCgroup JobCgroup::adopt(CgroupRoot& root, EventQueue& events, const Confinement& confinement,
                           const Foothold& foothold) {
  JobCgroup job(root, events, confinement, foothold.cgroup);
  job.in_place_ = foothold.in_place;
  job.original_cpus_ = foothold.original_cpus;
  // If this fails, its members are watched one by one, as on v1.
  std::ignore = job.watch_population();
  return job;
}

std::optional<Confinement> JobCgroup::describe(const std::string& directory) {
  const std::string_view name = name_of(directory);
  if (!name.starts_with(kPrefix)) return std::nullopt;
  const Result<int64_t> grant =
      parse_integer(split(name.substr(kPrefix.size()), '.').front(), 0, INT64_MAX);
  const std::optional<std::string> note = read_label(directory, kNoteLabel);
  const Result<CpuSet> cpus = read_list(directory + "/cpuset.cpus");
  const Result<CpuSet> mems = read_list(directory + "/cpuset.mems");
  if (!grant || !note || !cpus || !mems) return std::nullopt;
  const bool has_all_memory =
      read_control(parent_of(directory), "cpuset.mems") == mems->to_string();
  return Confinement{static_cast<GrantNumber>(*grant), *cpus, has_all_memory ? CpuSet() : *mems,
                     *note};
}

Foothold JobCgroup::foothold() const {
  return {directory_, in_place_, original_cpus_, watched_.processes()};
}

Result<> JobCgroup::watch_population() {
  if (!hierarchy().unified) return Done{};
  UniqueFd file(open((directory_ + "/cgroup.events").c_str(), O_RDONLY | O_CLOEXEC));
  if (!file) return errno_error(ErrorKind::kEnforcement, "cannot watch cgroup.events");
  BINDD_TRY(events_->add(file, EPOLLPRI, confinement_.grant));
  population_ = std::move(file);
  return Done{};
}

bool JobCgroup::has_processes() {
  if (watched_.any_alive()) return true;
  if (!population_) return watch_members();
  std::array<char, 128> text;
  const ssize_t size = pread(population_.get(), text.data(), text.size(), 0);
  return size > 0 && std::string_view(text.data(), size).starts_with("populated 1");
}

// Lists the members again if one ended before it was watched, since it may have forked first.
bool JobCgroup::watch_members() {
  std::set<pid_t> tried;
  for (int listing = 0; listing < kMostListings; ++listing) {
    const size_t tried_before = tried.size();
    size_t watching = 0;
    for (const pid_t pid : processes_below(directory_)) {
      if (watching == kMembersToWatch || !tried.insert(pid).second) continue;
      const std::optional<ProcessStat> member = find_process(pid);
      if (!member) continue;
      // One that lives counts even if there is no descriptor left to watch it with.
      if (watched_.watch(member->id, *events_, confinement_.grant) || find_process(member->id)) {
        ++watching;
      }
    }
    if (watching > 0) return true;
    if (tried.size() == tried_before) return false;
  }
  events_->announce(confinement_.grant);
  return true;
}

Result<> JobCgroup::update(const Confinement& confinement) {
  const Result<CpuSet> effective = hierarchy().effective_cpus(directory_);
  if (!effective && !exists(directory_)) return Done{};
  const CpuChange change{confinement_.cpus, confinement_.cpus & (effective ? *effective : CpuSet()),
                         confinement.cpus, confinement.cpus & online_cpus()};
  // With all of its CPUs offline the kernel runs the job elsewhere, until one returns.
  if (change.usable_now.empty()) return Done{};

  const std::vector<pid_t> outside = strays();
  std::vector<pid_t> members = processes_below(directory_);
  members.insert(members.end(), outside.begin(), outside.end());
  std::vector<ThreadMask> plan;
  for (const pid_t pid : members) {
    const std::vector<ThreadMask> masks = plan_masks(pid, change, watched_.slot_of(pid));
    plan.insert(plan.end(), masks.begin(), masks.end());
  }

  if (!in_place_) BINDD_TRY(root_->prepare());
  if (Result<> written = write(confinement.cpus, confinement.mems); !written) {
    std::ignore = write(confinement_.cpus, confinement_.mems);
    return written;
  }
  for (const pid_t pid : outside) std::ignore = move_process(pid, directory_);
  if (!in_place_ && !confinement.note.empty())
    write_label(directory_, kNoteLabel, confinement.note);
  watched_.move_slots(change.from, change.to);
  confinement_ = confinement;

  // A cgroup below a borrowed one may be narrower still, so there the cpuset has the last word.
  const Result<> applied = apply_masks(plan);
  return in_place_ ? Done{} : applied;
}

// The job's processes that are no longer in its cgroup: somebody moved them, or the last CPU of a
// v1 cpuset went offline, upon which the kernel moves them to the parent for good.
std::vector<pid_t> JobCgroup::strays() {
  if (in_place_) return {};
  std::set<pid_t> strays;
  for (const ProcessId& process : watched_.processes()) {
    const std::optional<std::string> at = hierarchy().directory_of(process.pid);
    if (!at || is_within(*at, directory_) || !find_process(process)) continue;
    if (may_leave(hierarchy(), *at, root_->directory(), /*privileged=*/true)) {
      strays.insert(process.pid);
    }
  }
  if (root_->directory() == hierarchy().mount) return {strays.begin(), strays.end()};
  for (const pid_t pid : read_pids(root_->directory() + "/cgroup.procs")) {
    if (watched_.covers(pid) || variable_of(pid, "BINDD_JOB") == confinement_.job) {
      strays.insert(pid);
    }
  }
  return {strays.begin(), strays.end()};
}

// Empty `mems` leave the memory as it is.
Result<> JobCgroup::write(const CpuSet& cpus, const CpuSet& mems) {
  BINDD_TRY(resize_cpuset(hierarchy(), directory_, "cpuset.cpus",
                          hierarchy().unified ? cpus : cpus & online_cpus()));
  if (!mems.empty()) BINDD_TRY(resize_cpuset(hierarchy(), directory_, "cpuset.mems", mems));
  return check_effective(hierarchy(), directory_, cpus, mems);
}

Result<> JobCgroup::abandon(const CpuSet& refuge) {
  if (in_place_) {
    release();
  } else {
    BINDD_TRY(root_->prepare());
    BINDD_ASSIGN(const CpuSet offered, hierarchy().effective_cpus(root_->directory()));
    BINDD_TRY(write(offered.intersects(refuge) ? refuge & offered : refuge, {}));
    remove_label(directory_, kNoteLabel);
  }
  for (const pid_t pid : processes_below(directory_)) {
    const CpuSet limit = hierarchy().limit_of(pid).value_or(refuge);
    BINDD_TRY(bind_process(pid, limit.intersects(refuge) ? refuge & limit : limit));
  }
  return Done{};
}

bool JobCgroup::release() {
  if (!in_place_) return remove_cgroup(directory_);
  const std::string parent = parent_of(directory_);
  // A cpuset in use cannot be emptied, and a v1 one takes no CPU that its parent has lost.
  if (!resize_cpuset(hierarchy(), directory_, "cpuset.cpus", original_cpus_)) {
    if (const Result<CpuSet> all = hierarchy().effective_cpus(parent)) {
      std::ignore = resize_cpuset(hierarchy(), directory_, "cpuset.cpus",
                                  all->intersects(original_cpus_) ? *all & original_cpus_ : *all);
    }
  }
  if (!confinement_.mems.empty()) {
    if (const Result<CpuSet> all = hierarchy().effective_mems(parent)) {
      std::ignore = resize_cpuset(hierarchy(), directory_, "cpuset.mems", *all);
    }
  }
  return true;
}

}  // namespace bindd
