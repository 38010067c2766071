#include "agent/enforce/attachment.h"

#include "agent/base/text.h"
#include "agent/enforce/affinity.h"
#include "agent/enforce/pause.h"

namespace bindd {
namespace {

// A bound parent has bound children, so each round leaves only those born while it ran.
constexpr int kMostRounds = 8;

}  // namespace

Result<Attachment> Attachment::begin(KernelTracker& tracker, const Confinement& confinement,
                                     const ProcessId& process, const AttachOptions& options) {
  if (options.on_behalf_of) BINDD_TRY(check_quota());
  BINDD_TRY(keep_for_walk(process.pid));
  // The pidfd comes first, so that an end at any time from now on raises an event.
  BINDD_ASSIGN(ProcessWatch watch, tracker.open_watch(process, confinement.grant));
  watch.slot = options.slot;
  std::optional<ProcessStat> stat = find_process(process);
  const pid_t pid = process.pid;
  if (!stat) return no_such_process(pid);
  if (stat->is_kernel_thread || pid == getpid() || (pid == 1 && !options.is_caller)) {
    return Error{options.on_behalf_of ? ErrorKind::kDenied : ErrorKind::kInvalid,
                 fmt::format("process {} is init, a kernel thread or the agent itself", pid)};
  }
  Attachment attachment(confinement, options, tracker, std::move(watch));
  BINDD_TRY(attachment.admit(*std::move(stat)));
  BINDD_TRY(attachment.admit_descendants());
  return attachment;
}

Result<> Attachment::admit(ProcessStat process) {
  BINDD_TRY(keep_for_walk(process.id.pid));
  if (is_paused()) BINDD_TRY(check_not_paused_on(tracker_.grant_of(process.id).value_or(0)));
  const std::optional<uid_t> user = options_.on_behalf_of;
  if (user && !belongs_to(process.id.pid, *user)) {
    if (!processes_.empty() && !find_process(process.id)) return Done{};
    return Error{ErrorKind::kDenied,
                 fmt::format("process {} does not belong to user {}", process.id.pid, *user)};
  }
  admitted_.insert(process.id.pid);
  processes_.push_back(std::move(process));
  return Done{};
}

Result<> Attachment::admit_descendants() {
  if (options_.is_caller) return Done{};
  for (ProcessStat& process : tracker_.descendants_of(watch_.id)) {
    if (process.id.pid == getpid() || admitted_.contains(process.id.pid)) continue;
    BINDD_TRY(admit(std::move(process)));
  }
  return Done{};
}

Result<> Attachment::bind(const std::function<Result<>(pid_t)>& prepare) {
  size_t next = 0;
  for (int round = 0; round < kMostRounds; ++round) {
    if (round > 0) BINDD_TRY(admit_descendants());
    if (next == processes_.size()) break;
    for (; next < processes_.size(); ++next) {
      Result<> bound = bind_one(processes_[next], prepare);
      const bool descendant_ended =
          !bound && next > 0 && bound.error().kind == ErrorKind::kNotFound;
      if (!bound && !descendant_ended) return bound;
    }
  }
  return Done{};
}

Result<> Attachment::bind_one(const ProcessStat& process,
                              const std::function<Result<>(pid_t)>& prepare) {
  const pid_t pid = process.id.pid;
  // A lone thread that waits for our answer starts no other, which saves listing them.
  if (options_.is_caller && process.threads == 1) {
    BINDD_ASSIGN(CpuSet before, affinity_of(pid));
    masks_before_.push_back({pid, std::move(before)});
    if (prepare) BINDD_TRY(prepare(pid));
    return bind_thread(pid, mask());
  }
  std::vector<ThreadMask> before = masks_of(pid);
  if (!find_process(process.id)) return no_such_process(pid);
  masks_before_.insert(masks_before_.end(), before.begin(), before.end());
  if (prepare) BINDD_TRY(prepare(pid));
  return bind_process(pid, mask());
}

Arrival Attachment::commit() {
  masks_before_.clear();
  return {std::move(watch_), processes_, options_.others_follow};
}

}  // namespace bindd
