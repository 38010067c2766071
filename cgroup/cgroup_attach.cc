// How CgroupEnforcer::attach() chooses between moving a process, confining the cgroup that it is
// in, and masks alone.
#include <tuple>

#include "agent/base/text.h"
#include "cgroup/cgroup_enforcer.h"
#include "cgroup/cpuset.h"

namespace bindd {

using Method = AttachOptions::Method;

Result<Attached> CgroupEnforcer::attach(const Confinement& confinement, const ProcessId& process,
                                        const AttachOptions& options) {
  if (options.method == Method::kWatchOnly) return masks_.attach(confinement, process, options);
  const Attachment attachment{confinement, process, options};
  const std::optional<std::string> from = hierarchy().directory_of(process.pid);
  if (!from) return attach_by_mask(attachment, "its cgroup is outside what the agent can see");

  JobCgroup* job = find(confinement.grant);
  if (job != nullptr && is_within(*from, job->directory()) &&
      (job->in_place() || options.method != Method::kStrongest)) {
    return bind_inside(*job, attachment);
  }
  if (options.method == Method::kMaskOnly) return masks_.attach(confinement, process, options);
  if (options.method == Method::kInPlace) return attach_in_place(attachment, *from);
  return attach_by_moving(attachment, *from);
}

Result<Attached> CgroupEnforcer::attach_by_mask(const Attachment& attachment,
                                                std::string_view why) {
  BINDD_ASSIGN(Attached attached,
               masks_.attach(attachment.confinement, attachment.process, attachment.options)
                   .context(fmt::format("no cgroup ({}), and no mask", why)));
  attached.warning = fmt::format("bound by affinity only: {}", why);
  return attached;
}

Result<Attached> CgroupEnforcer::attach_after_failure(const Attachment& attachment,
                                                      const Error& failure) {
  if (strict_ || failure.kind != ErrorKind::kEnforcement) return failure;
  return attach_by_mask(attachment, failure.message);
}

// The process is in the grant's cpuset already, if that still is what it was made.
Result<Attached> CgroupEnforcer::bind_inside(JobCgroup& job, const Attachment& attachment) {
  const Confinement& confinement = attachment.confinement;
  if (!check_effective(hierarchy(), job.directory(), confinement.cpus, confinement.mems)) {
    if (Result<> mended = job.update(confinement); !mended) {
      return attach_after_failure(attachment, mended.error());
    }
  }
  BINDD_ASSIGN(WatchList::Entry entry,
               WatchList::open(attachment.process, masks_.events(), confinement.grant));
  BINDD_ASSIGN(Family family,
               Family::gather(attachment.process, attachment.options, masks_.tree()));
  BINDD_TRY(family.bind(attachment.mask()));
  family.keep();
  for (const ProcessStat& member : family.members()) masks_.disown(member.id.pid);
  entry.slot = attachment.options.slot;
  job.watched().add(std::move(entry));
  return Attached{Enforcement::kCgroup};
}

Result<CarriedLimits> CgroupEnforcer::may_move(const std::string& from,
                                               const AttachOptions& options) {
  if (const JobCgroup* job = job_around(from); job != nullptr && job->in_place()) {
    return Error{ErrorKind::kEnforcement, fmt::format("it stays in {}, which is confined in place",
                                                      printable(job->directory()))};
  }
  return may_leave(hierarchy(), from, root_->directory(), !options.on_behalf_of);
}

Result<Attached> CgroupEnforcer::attach_by_moving(const Attachment& attachment,
                                                  const std::string& from) {
  const auto& [confinement, process, options] = attachment;
  JobCgroup* job = find(confinement.grant);
  if (job != nullptr && job->in_place()) {
    return attach_by_mask(attachment,
                          fmt::format("it is outside {}, which confines the job in place",
                                      printable(job->directory())));
  }
  BINDD_ASSIGN(WatchList::Entry entry,
               WatchList::open(process, masks_.events(), confinement.grant));
  BINDD_ASSIGN(Family family, Family::gather(process, options, masks_.tree()));
  const Result<CarriedLimits> limits = may_move(from, options);
  if (!limits) return attach_by_mask(attachment, limits.error().message);
  for (const ProcessStat& member : std::span(family.members()).subspan(1)) {
    const std::string at = hierarchy().directory_of(member.id.pid).value_or(from);
    if (at == from) continue;
    if (const Result<CarriedLimits> may = may_move(at, options); !may) {
      return attach_by_mask(
          attachment, fmt::format("its descendant {}: {}", member.id.pid, may.error().message));
    }
  }
  BINDD_TRY(masks_.check_no_gain(process.pid, confinement.cpus, options));

  if (job != nullptr && !check_effective(hierarchy(), job->directory(), confinement.cpus, {})) {
    if (!exists(job->directory())) {
      release(confinement.grant);
      job = nullptr;
    } else if (Result<> mended = job->update(confinement); !mended) {
      return attach_after_failure(attachment, mended.error());
    }
  }
  const bool is_new = job == nullptr;
  if (is_new) {
    Result<JobCgroup> made = JobCgroup::create(*root_, masks_.events(), confinement, *limits);
    if (!made) return attach_after_failure(attachment, made.error());
    job = &insert(*std::move(made));
  }
  if (Result<> moved = move_family(family, *job, attachment); !moved) {
    if (is_new) release(confinement.grant);
    return attach_after_failure(attachment, moved.error());
  }
  entry.slot = options.slot;
  job->watched().add(std::move(entry));
  return Attached{Enforcement::kCgroup};
}

// Moves and binds every member, or else none.
Result<> CgroupEnforcer::move_family(Family& family, JobCgroup& job, const Attachment& attachment) {
  std::vector<std::pair<pid_t, std::string>> origins;
  const Result<> bound = family.bind(attachment.mask(), [&](pid_t pid) -> Result<> {
    std::optional<std::string> at = hierarchy().directory_of(pid);
    if (!at) return no_such_process(pid);
    if (is_within(*at, job.directory())) return Done{};
    if (pid != attachment.process.pid) {
      BINDD_TRY(may_move(*at, attachment.options));
      BINDD_TRY(masks_.check_no_gain(pid, attachment.confinement.cpus, attachment.options));
    }
    BINDD_TRY(move_process(pid, job.directory()));
    origins.emplace_back(pid, *std::move(at));
    return Done{};
  });
  if (!bound) {
    for (const auto& [pid, origin] : origins) std::ignore = move_process(pid, origin);
    family.undo();
    return bound.error();
  }
  family.keep();
  for (const auto& [pid, origin] : origins) {
    masks_.disown(pid);
    if (JobCgroup* left = job_around(origin)) {
      left->watched().remove(pid);
      masks_.events().announce(left->confinement().grant);
    }
  }
  return Done{};
}

Result<Attached> CgroupEnforcer::attach_in_place(const Attachment& attachment,
                                                 const std::string& from) {
  const auto& [confinement, process, options] = attachment;
  // Neither a cgroup above the agent's nor one of its own is a scheduler's, so moving loses
  // nothing.
  const JobCgroup* around = job_around(from);
  if (options.cgroup.empty() &&
      (is_within(root_->directory(), from) || (around != nullptr && !around->in_place()))) {
    return attach_by_moving(attachment, from);
  }
  BINDD_ASSIGN(const std::string directory, cgroup_to_confine(attachment, from));
  BINDD_TRY(Family::gather(process, options, masks_.tree()));
  if (JobCgroup* job = find(confinement.grant)) {
    if (job->has_processes()) {
      return attach_by_mask(
          attachment, fmt::format("the job has a cgroup already, {}", printable(job->directory())));
    }
    release(confinement.grant);
  }
  Result<JobCgroup> job =
      JobCgroup::confine_in_place(*root_, masks_.events(), confinement, directory);
  if (!job) return attach_after_failure(attachment, job.error());
  Result<Attached> attached = bind_inside(insert(*std::move(job)), attachment);
  if (!attached) release(confinement.grant);
  return attached;
}

Result<std::string> CgroupEnforcer::cgroup_to_confine(const Attachment& attachment,
                                                      const std::string& from) {
  if (attachment.options.on_behalf_of) {
    return Error{ErrorKind::kDenied, "-in_place: only root may change a cgroup's cpuset"};
  }
  std::string directory = from;
  if (!attachment.options.cgroup.empty()) {
    BINDD_ASSIGN(directory, hierarchy().directory(attachment.options.cgroup).context("-cgroup"));
  }
  if (!is_within(from, directory)) {
    return invalid(fmt::format("-cgroup: process {} is in {}, which is not within {}",
                               attachment.process.pid, printable(from), printable(directory)));
  }
  if (is_within(root_->directory(), directory)) {
    return invalid(fmt::format("-cgroup: {} holds other jobs' cgroups too", printable(directory)));
  }
  for (const auto& [taken, grant] : grants_by_directory_) {
    if (is_within(taken, directory)) {
      return Error{ErrorKind::kEnforcement,
                   fmt::format("-in_place: {} confines grant {} already; attach without -in_place, "
                               "or release that first",
                               printable(taken), grant)};
    }
  }
  return directory;
}

}  // namespace bindd
