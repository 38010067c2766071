#include "agent/enforce/family.h"

#include "agent/base/text.h"
#include "agent/enforce/affinity.h"

namespace bindd {
namespace {

// A bound parent has bound children, so each round leaves only those born while it ran.
constexpr int kMostRounds = 8;

}  // namespace

Result<Family> Family::gather(const ProcessId& head, const AttachOptions& options,
                              ProcessTree& tree) {
  std::optional<ProcessStat> stat = find_process(head);
  if (!stat) return no_such_process(head.pid);
  if (stat->is_kernel_thread || head.pid == getpid() || (head.pid == 1 && !options.is_caller)) {
    return Error{options.on_behalf_of ? ErrorKind::kDenied : ErrorKind::kInvalid,
                 fmt::format("process {} is init, a kernel thread or the agent itself", head.pid)};
  }
  Family family(options, tree);
  BINDD_TRY(family.admit(*std::move(stat)));
  BINDD_TRY(family.admit_descendants());
  return family;
}

Result<> Family::admit(ProcessStat process) {
  const std::optional<uid_t> user = options_->on_behalf_of;
  if (user && !belongs_to(process.id.pid, *user)) {
    if (!members_.empty() && !find_process(process.id)) return Done{};
    return Error{ErrorKind::kDenied,
                 fmt::format("process {} does not belong to user {}", process.id.pid, *user)};
  }
  admitted_.insert(process.id.pid);
  members_.push_back(std::move(process));
  return Done{};
}

Result<> Family::admit_descendants() {
  if (options_->is_caller) return Done{};
  for (ProcessStat& process : tree_->descendants_of(head().id)) {
    if (process.id.pid == getpid() || admitted_.contains(process.id.pid)) continue;
    BINDD_TRY(admit(std::move(process)));
  }
  return Done{};
}

Result<> Family::bind(const CpuSet& cpus, const std::function<Result<>(pid_t)>& prepare) {
  size_t next = 0;
  for (int round = 0; round < kMostRounds; ++round) {
    if (round > 0) BINDD_TRY(admit_descendants());
    if (next == members_.size()) break;
    for (; next < members_.size(); ++next) {
      Result<> bound = bind_member(members_[next], cpus, prepare);
      const bool descendant_ended =
          !bound && next > 0 && bound.error().kind == ErrorKind::kNotFound;
      if (!bound && !descendant_ended) return bound;
    }
  }
  return Done{};
}

Result<> Family::bind_member(const ProcessStat& member, const CpuSet& cpus,
                             const std::function<Result<>(pid_t)>& prepare) {
  const pid_t pid = member.id.pid;
  // A lone thread that waits for our answer starts no other, which saves listing them.
  if (options_->is_caller && member.threads == 1) {
    BINDD_ASSIGN(CpuSet before, affinity_of(pid));
    masks_before_.push_back({pid, std::move(before)});
    if (prepare) BINDD_TRY(prepare(pid));
    return bind_thread(pid, cpus);
  }
  std::vector<ThreadMask> before = masks_of(pid);
  if (!find_process(member.id)) return no_such_process(pid);
  masks_before_.insert(masks_before_.end(), before.begin(), before.end());
  if (prepare) BINDD_TRY(prepare(pid));
  return bind_process(pid, cpus);
}

}  // namespace bindd
