#include "cgroup/cgroup_controller.h"

#include <algorithm>
#include <tuple>

#include "agent/base/text.h"
#include "cgroup/cpuset.h"
#include "cgroup/device_program.h"
#include "cgroup/unit_cpus.h"

namespace bindd {
namespace {

using Method = AttachOptions::Method;

Result<> check_kept(const CarriedLimits& limits, const CarriedLimits& needed,
                    const std::string& from) {
  if (limits.is_as_strict_as(needed)) return Done{};
  return Error{ErrorKind::kEnforcement,
               fmt::format("the process stays in {}, which allows fewer tasks or other NUMA nodes "
                           "than the job's cgroup",
                           printable(from))};
}

bool owns_shield(const Confinement& confinement) {
  return confinement.shield && confinement.shield->grant == confinement.grant;
}

}  // namespace

// A shield takes its CPUs from every cpuset only for a while, so they are still the process's.
std::optional<CpuSet> CgroupController::cpuset_of(const ProcessId& process) {
  std::optional<CpuSet> limit = masks_.cpuset_of(process);
  if (!limit || shields_.cpus().empty()) return limit;
  *limit |= shields_.taken_from(hierarchy().directory_of(process.pid).value_or(""));
  return limit->contains(online_cpus()) ? std::nullopt : limit;
}

Result<> CgroupController::check_no_gain(pid_t pid, const std::string& from,
                                         const Attachment& attachment) const {
  const Confinement& confinement = attachment.confinement();
  if (!confinement.shield) return masks_.check_no_gain(pid, confinement.cpus, attachment.options());
  return masks_.check_no_gain(pid, confinement.cpus - shields_.taken_from(from),
                              attachment.options());
}

CgroupRecord CgroupController::cgroup_of(GrantNumber grant) const {
  const auto cgroup = cgroups_.all().find(grant);
  return cgroup == cgroups_.all().end() ? CgroupRecord{} : cgroup->second.record();
}

std::optional<CgroupRecord> CgroupController::cgroup_to_take(GrantNumber grant,
                                                             const ProcessId& process,
                                                             const AttachOptions& options) {
  if (options.method != Method::kInPlace) return std::nullopt;
  const std::optional<std::string> from = hierarchy().directory_of(process.pid);
  if (!from || !confines_in_place(*from, options)) return std::nullopt;
  const JobCgroup* const own = cgroups_.find(grant);
  if (own != nullptr && has_processes(*own)) return std::nullopt;
  const Result<std::string> directory = cgroup_to_confine(process.pid, *from, options);
  if (!directory) return std::nullopt;
  const Result<CgroupRecord> record = JobCgroup::record_in_place(hierarchy(), *directory);
  return record ? std::optional(*record) : std::nullopt;
}

Result<Attached> CgroupController::attach(const Confinement& confinement, const ProcessId& process,
                                          const AttachOptions& options) {
  BINDD_ASSIGN(Attachment attachment, Attachment::begin(tracker_, confinement, process, options));
  if (options.method == Method::kWatchOnly) return masks_.attach(attachment);
  const std::optional<std::string> from = hierarchy().directory_of(process.pid);
  if (!from)
    return attach_by_mask(attachment, "the process's cgroup is outside what the agent can see");
  if (!options.cgroup.empty() && !hierarchy().unified &&
      is_system_service(options.cgroup, kSystemdHierarchy)) {
    return attach_service_on_v1(attachment, *from);
  }

  JobCgroup* const own = cgroups_.find(confinement.grant);
  if (own != nullptr && is_within(*from, own->directory()) &&
      (own->in_place() || options.method != Method::kStrongest)) {
    return attach_inside(attachment, *own);
  }
  if (options.method == Method::kMaskOnly) return masks_.attach(attachment);
  if (!confines_in_place(*from, options)) return attach_by_moving(attachment, *from);
  Result<Attached> attached = attach_in_place(attachment, *from);
  // A shield that was on its way to a service stands where it stood before.
  if (!attached && owns_shield(confinement)) std::ignore = shields_.settle(*confinement.shield);
  return attached;
}

Result<Attached> CgroupController::attach_by_mask(Attachment& attachment, std::string_view why) {
  const std::optional<Shield>& shield = attachment.confinement().shield;
  if (shield && !is_within(hierarchy().directory_of(attachment.pid()).value_or(""),
                           shields_.directory_of(*shield))) {
    return Error{
        ErrorKind::kEnforcement,
        fmt::format("process {} cannot enter the job's shield: {}", attachment.pid(), why)};
  }
  BINDD_TRY(masks_.attach(attachment)
                .context(fmt::format("the process got no cgroup ({}), and no mask either", why)));
  return Attached{Enforcement::kAffinity, fmt::format("bound by affinity only: {}", why)};
}

Result<Attached> CgroupController::attach_after_failure(Attachment& attachment,
                                                        const Error& failure) {
  if (strict_ || failure.kind != ErrorKind::kEnforcement) return failure;
  return attach_by_mask(attachment, failure.message);
}

// The process is in the grant's cpuset already, if that still is what it was made.
Result<Attached> CgroupController::attach_inside(Attachment& attachment, JobCgroup& cgroup) {
  const Confinement& confinement = attachment.confinement();
  if (!check_effective(hierarchy(), cgroup.directory(), confinement.cpus, confinement.mems)) {
    if (Result<> mended = cgroup.apply(confinement, members_of(cgroup)); !mended) {
      return attach_after_failure(attachment, mended.error());
    }
  }
  BINDD_TRY(attachment.announce_entry(cgroup.record()));
  BINDD_TRY(attachment.bind());
  tracker_.add_to_cgroup(confinement.grant, attachment.commit());
  return Attached{Enforcement::kCgroup};
}

Result<Attached> CgroupController::attach_by_moving(Attachment& attachment,
                                                    const std::string& from) {
  const Confinement& confinement = attachment.confinement();
  JobCgroup* own = cgroups_.find(confinement.grant);
  if (own != nullptr && own->in_place()) {
    return attach_by_mask(attachment,
                          fmt::format("the process is outside {}, which confines the job in place",
                                      printable(own->directory())));
  }
  const Result<CarriedLimits> limits = may_move_all(attachment, from);
  if (!limits) return attach_by_mask(attachment, limits.error().message);
  BINDD_TRY(check_no_gain(attachment.pid(), from, attachment));

  if (own != nullptr && !check_effective(hierarchy(), own->directory(), confinement.cpus, {})) {
    if (!exists(own->directory())) {
      cgroups_.release(confinement.grant);
      own = nullptr;
    } else if (Result<> mended = own->apply(confinement, members_of(*own)); !mended) {
      return attach_after_failure(attachment, mended.error());
    }
  }
  const Result<JobCgroup*> cgroup = own != nullptr ? own : create_cgroup(confinement, *limits);
  if (!cgroup) return attach_after_failure(attachment, cgroup.error());
  // Only attach_service_on_v1() comes here with a cgroup. The other controllers must know of that
  // service before its first process enters.
  if (own == nullptr) (*cgroup)->follow(attachment.options().cgroup);
  const Result<> ready = attachment.announce_entry((*cgroup)->record());
  if (Result<> moved = ready ? move_all(attachment, **cgroup) : ready; !moved) {
    if (own == nullptr) cgroups_.release(confinement.grant);
    // Masks can stand in for a cpuset, but not for another controller's work.
    return ready ? attach_after_failure(attachment, moved.error()) : ready.error();
  }
  tracker_.add_to_cgroup(confinement.grant, attachment.commit());
  return Attached{Enforcement::kCgroup};
}

Result<JobCgroup*> CgroupController::create_cgroup(const Confinement& confinement,
                                                   const CarriedLimits& limits) {
  const std::optional<Shield>& shield = confinement.shield;
  if (!shield)
    return cgroups_.add(JobCgroup::create(*root_, root_->directory(), confinement, limits));
  const std::string parent = shields_.directory_of(*shield);
  if (shields_.is_in_place(*shield)) {
    return Error{ErrorKind::kEnforcement,
                 fmt::format("only the processes of {} run in that shield", printable(parent))};
  }
  if (!exists(parent)) BINDD_TRY(shields_.settle(*shield));
  return cgroups_.add(JobCgroup::create(*root_, parent, confinement, limits));
}

// The service has no cpuset to confine. Its processes move to the grant's cpuset, and stay in the
// service, since that is a cgroup of another hierarchy.
Result<Attached> CgroupController::attach_service_on_v1(Attachment& attachment,
                                                        const std::string& from) {
  const GrantNumber grant = attachment.confinement().grant;
  const std::string& service = attachment.options().cgroup;
  if (std::ranges::count(processes_below(service), attachment.pid()) == 0) {
    return invalid(
        fmt::format("-cgroup: process {} is not in {}", attachment.pid(), printable(service)));
  }
  BINDD_TRY(services_.add(grant, service));
  Result<Attached> attached = attach_by_moving(attachment, from);
  if (attached && attached->enforcement == Enforcement::kCgroup) {
    cgroups_.find(grant)->follow(service);
    cgroups_.find(grant)->fetch_service_processes();
  } else if (cgroup_of(grant).service.empty()) {
    services_.remove(grant);
  }
  return attached;
}

void CgroupController::follow_services() {
  for (const GrantNumber grant : services_.take_news()) {
    if (const JobCgroup* cgroup = cgroups_.find(grant)) cgroup->fetch_service_processes();
  }
}

Result<CarriedLimits> CgroupController::may_move(const std::string& from,
                                                 const AttachOptions& options) {
  if (const JobCgroup* around = cgroups_.around(from); around != nullptr && around->in_place()) {
    return Error{ErrorKind::kEnforcement,
                 fmt::format("the process stays in {}, which is confined in place",
                             printable(around->directory()))};
  }
  return may_leave(hierarchy(), from, root_->directory(), !options.on_behalf_of,
                   options.for_scheduler);
}

Result<> CgroupController::may_move_under(const CarriedLimits& limits, const std::string& from,
                                          const AttachOptions& options) {
  BINDD_ASSIGN(const CarriedLimits needed, may_move(from, options));
  return check_kept(limits, needed, from);
}

// Gives the limits of the grant's cgroup, which the process that was named decides if it is new.
Result<CarriedLimits> CgroupController::may_move_all(const Attachment& attachment,
                                                     const std::string& from) {
  const Confinement& confinement = attachment.confinement();
  BINDD_ASSIGN(const CarriedLimits needed, may_move(from, attachment.options()));
  CarriedLimits limits = needed;
  if (!confinement.mems.empty()) limits.mems = confinement.mems;
  if (const JobCgroup* own = cgroups_.find(confinement.grant); own && exists(own->directory()))
    limits = own->limits();
  BINDD_TRY(check_kept(limits, needed, from));
  for (const ProcessStat& descendant : std::span(attachment.processes()).subspan(1)) {
    const pid_t pid = descendant.id.pid;
    const std::string at = hierarchy().directory_of(pid).value_or(from);
    if (at == from) continue;
    BINDD_TRY(may_move_under(limits, at, attachment.options())
                  .context(fmt::format("descendant process {}", pid)));
  }
  return limits;
}

// Moves and binds every process, or else none.
Result<> CgroupController::move_all(Attachment& attachment, const JobCgroup& cgroup) {
  std::vector<std::pair<pid_t, std::string>> origins;
  Result<> bound = attachment.bind([&](pid_t pid) -> Result<> {
    std::optional<std::string> at = hierarchy().directory_of(pid);
    if (!at) return no_such_process(pid);
    if (is_within(*at, cgroup.directory())) return Done{};
    // The first origin has been checked, and most descendants share it.
    if (pid != attachment.pid() && (origins.empty() || *at != origins.front().second)) {
      BINDD_TRY(may_move_under(cgroup.limits(), *at, attachment.options()));
      BINDD_TRY(check_no_gain(pid, *at, attachment));
    }
    if (origins.empty() || *at != origins.back().second) BINDD_TRY(carry_mems_limit(*at, cgroup));
    BINDD_TRY(move_process(pid, cgroup.directory()));
    origins.emplace_back(pid, *std::move(at));
    return Done{};
  });
  for (const auto& [pid, origin] : origins) {
    if (!bound) {
      std::ignore = move_process(pid, origin);
    } else if (const JobCgroup* left = cgroups_.around(origin)) {
      members_of(*left).remove(pid);
    }
  }
  if (!bound) attachment.undo();
  return bound;
}

// Another grant's NUMA nodes follow its CPUs, so only the limit that came to that grant goes on.
Result<> CgroupController::carry_mems_limit(const std::string& from, const JobCgroup& cgroup) {
  const JobCgroup* const left = cgroups_.around(from);
  const CpuSet limit = left ? mems_limit_of(left->directory())
                            : carried_limits(hierarchy(), from, root_->directory()).mems;
  if (keep_mems_limit(hierarchy(), cgroup.directory(), limit)) return Done{};
  return errno_error(ErrorKind::kEnforcement, "cannot note the process's limit of NUMA nodes");
}

// Neither a cgroup above the agent's nor one of its own is a scheduler's, so a process that is in
// one loses nothing by being moved instead.
bool CgroupController::confines_in_place(const std::string& from, const AttachOptions& options) {
  if (options.method != Method::kInPlace) return false;
  if (!options.cgroup.empty()) return true;
  const JobCgroup* const around = cgroups_.around(from);
  return !is_within(root_->directory(), from) && (around == nullptr || around->in_place());
}

Result<Attached> CgroupController::attach_in_place(Attachment& attachment,
                                                   const std::string& from) {
  const Confinement& confinement = attachment.confinement();
  BINDD_ASSIGN(const std::string directory,
               cgroup_to_confine(attachment.pid(), from, attachment.options()));
  if (const JobCgroup* own = cgroups_.find(confinement.grant); own && has_processes(*own)) {
    return attach_by_mask(
        attachment, fmt::format("the job has a cgroup already, {}", printable(own->directory())));
  }
  if (confinement.shield) BINDD_TRY(check_shield_can_move(confinement, directory));
  cgroups_.release(confinement.grant);
  // Until the shield is down, the service cannot have the shield's CPUs.
  if (confinement.shield) shields_.remove(confinement.grant);
  const Result<JobCgroup*> cgroup =
      cgroups_.add(JobCgroup::confine_in_place(*root_, confinement, directory));
  if (!cgroup) return attach_after_failure(attachment, cgroup.error());
  const Result<> shielded =
      confinement.shield ? shields_.add_in_place(*confinement.shield, directory).context("-bshield")
                         : Done{};
  Result<Attached> attached = shielded ? attach_inside(attachment, **cgroup) : shielded.error();
  if (!attached) {
    attachment.undo();
    shields_.remove(confinement.grant);
    cgroups_.release(confinement.grant);
  }
  return attached;
}

// A scheduler or a container engine would not expect its cgroup to become a partition.
Result<> CgroupController::check_shield_can_move(const Confinement& confinement,
                                                 const std::string& directory) const {
  if (owns_shield(confinement) && is_system_service(directory, hierarchy().mount) &&
      processes_below(shields_.directory_of(*confinement.shield)).empty()) {
    return Done{};
  }
  return Error{ErrorKind::kEnforcement,
               fmt::format("-in_place: {} cannot become the job's shield; only a system service "
                           "can, and only while the shield has no other process",
                           printable(directory))};
}

Result<std::string> CgroupController::cgroup_to_confine(pid_t pid, const std::string& from,
                                                        const AttachOptions& options) const {
  if (options.on_behalf_of) {
    return Error{ErrorKind::kDenied, "-in_place: only root may change a cgroup's cpuset"};
  }
  std::string directory = from;
  if (!options.cgroup.empty()) {
    BINDD_ASSIGN(directory, hierarchy().directory(options.cgroup).context("-cgroup"));
  }
  if (!is_within(from, directory)) {
    return invalid(fmt::format("-cgroup: process {} is in {}, which is not within {}", pid,
                               printable(from), printable(directory)));
  }
  if (is_within(root_->directory(), directory)) {
    return invalid(fmt::format("-cgroup: {} holds other jobs' cgroups too", printable(directory)));
  }
  for (const auto& [grant, taken] : cgroups_.all()) {
    if (!is_within(taken.directory(), directory)) continue;
    return Error{ErrorKind::kEnforcement,
                 fmt::format("-in_place: {} confines grant {} already; attach without -in_place, "
                             "or release that grant first",
                             printable(taken.directory()), grant)};
  }
  return directory;
}

Result<> CgroupController::apply(const Confinement& confinement) {
  shields_.remove_leftovers();
  if (confinement.shield) BINDD_TRY(shields_.make_room(*confinement.shield).context("-bshield"));
  if (JobCgroup* cgroup = cgroups_.find(confinement.grant)) {
    BINDD_TRY(cgroup->apply(confinement, members_of(*cgroup)));
  }
  if (owns_shield(confinement)) BINDD_TRY(shields_.settle(*confinement.shield).context("-bshield"));
  return masks_.apply(confinement);
}

// A failure shows, with its cause, when a grant next needs the root.
void CgroupController::notice_hotplug() { std::ignore = root_->prepare(); }

Origin CgroupController::origin_of(const ProcessId& process) {
  Origin origin = masks_.origin_of(process);
  origin.cgroup = hierarchy().directory_of(process.pid).value_or("");
  return origin;
}

Result<> CgroupController::detach(GrantNumber grant, const Origin& origin) {
  const pid_t pid = origin.process->pid;
  JobCgroup* const cgroup = cgroups_.find(grant);
  if (!cgroup || !is_within(hierarchy().directory_of(pid).value_or(""), cgroup->directory()))
    return masks_.detach(grant, origin);
  if (cgroup->in_place() || origin.cgroup.empty())
    return Error{ErrorKind::kEnforcement, "the process has no other cgroup to go to"};
  if (Result<> moved = move_process(pid, origin.cgroup); !moved) {
    // systemd removes a scope that the process was alone in. Then this cgroup becomes its own.
    if (processes_below(cgroup->directory()) != std::vector{pid}) return moved;
    BINDD_TRY(cgroup->abandon(origin.mask));
    if (hierarchy().unified)
      std::ignore = detach_device_program(cgroup->directory(), kGrantProgram);
    cgroups_.release(grant);
    return masks_.detach(grant, origin);
  }
  members_of(*cgroup).remove(pid);
  return masks_.detach(grant, origin);
}

Result<> CgroupController::evict(GrantNumber grant, const Eviction& eviction) {
  shields_.remove(grant);
  // Other jobs' shields are no place to go. If nothing else is left, the processes keep their CPUs.
  const CpuSet cpus = eviction.heir ? eviction.cpus : eviction.cpus - shields_.cpus();
  BINDD_TRY(masks_.evict(grant, {cpus, eviction.heir}));
  JobCgroup* const cgroup = cgroups_.find(grant);
  if (cgroup == nullptr) return Done{};
  if (has_processes(*cgroup) && !eviction.cpus.empty())
    BINDD_TRY(cgroup->abandon(cpus.empty() ? cgroup->confinement().cpus : cpus));
  if (eviction.heir) BINDD_TRY(hand_over(*cgroup, *eviction.heir));
  cgroups_.release(grant);
  return Done{};
}

Result<> CgroupController::hand_over(const JobCgroup& cgroup, const Confinement& heir) {
  const AttachOptions options{.method = cgroup.in_place() ? Method::kMaskOnly : Method::kStrongest};
  for (const pid_t pid : processes_below(cgroup.directory())) {
    // It may have gone along with an ancestor.
    if (!is_within(hierarchy().directory_of(pid).value_or(""), cgroup.directory())) continue;
    const Result<ProcessId> process = tracker_.identify(pid);
    const Result<Attached> attached = process ? attach(heir, *process, options) : process.error();
    if (!attached && attached.error().kind != ErrorKind::kNotFound) return attached.error();
  }
  return Done{};
}

void CgroupController::remove(GrantNumber grant) {
  masks_.remove(grant);
  services_.remove(grant);
  // First, so that a service that runs on gets the CPUs of its slice, these among them.
  shields_.remove(grant);
  cgroups_.release(grant);
}

std::vector<FoundCgroup> CgroupController::find_cgroups() {
  shields_.scan();
  return cgroups_.scan(root_->directory());
}

// The service may have started processes while no agent ran, and an empty cgroup has been removed.
void CgroupController::recover_service_on_v1(const Confinement& confinement) {
  const std::string& service = confinement.cgroup.service;
  if (!services_.add(confinement.grant, service)) return;
  JobCgroup* const own = cgroups_.find(confinement.grant);
  const Result<JobCgroup*> cgroup = own != nullptr ? own : create_cgroup(confinement, {});
  if (!cgroup) return;
  (*cgroup)->follow(service);
  (*cgroup)->fetch_service_processes();
}

// A cgroup that was journaled but not yet confined in place is taken up all the same: it cannot be
// told from one whose owner has reset it. An attach() or apply() then writes its cpuset.
void CgroupController::recover(const Confinement& confinement,
                               std::span<const ProcessId> processes) {
  const CgroupRecord& cgroup = confinement.cgroup;
  if (owns_shield(confinement)) shields_.recover(*confinement.shield, cgroup);
  if (cgroup.directory.empty()) return masks_.recover(confinement, processes);
  const GrantNumber grant = confinement.grant;
  const bool remains = is_within(cgroup.directory, hierarchy().mount) && exists(cgroup.directory);
  if (remains) std::ignore = cgroups_.adopt(JobCgroup(*root_, confinement, cgroup));
  std::vector<ProcessId> loose;
  for (const ProcessId& process : processes) {
    // One that ended in a cgroup left its orphans there.
    if (!may_be_alive(process)) continue;
    const std::string at = hierarchy().directory_of(process.pid).value_or("");
    if (remains && (is_within(at, cgroup.directory) || at == root_->directory())) {
      tracker_.cgroup_watch(grant).members().watch(process);
    } else {
      loose.push_back(process);
    }
  }
  masks_.recover(confinement, loose);
  if (remains && !tracker_.cgroup_watch(grant).has_processes() && !cgroup.in_place) {
    cgroups_.release(grant);
  }
  if (!cgroup.in_place && !cgroup.service.empty()) recover_service_on_v1(confinement);
  if (!cgroup.in_place || remains) return;
  // systemd keeps the CPUs of a unit that stopped while no agent ran. Restoring a service's CPUs
  // makes its cgroup again, and that cgroup is the binding's anchor, so this waits for remove().
  JobCgroup gone(*root_, confinement, cgroup);
  if (cgroup.service.empty()) {
    gone.release();
  } else {
    std::ignore = cgroups_.adopt(std::move(gone));
  }
}

}  // namespace bindd
