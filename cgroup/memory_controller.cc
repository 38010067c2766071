#include "cgroup/memory_controller.h"

#include <tuple>

#include "agent/base/text.h"
#include "agent/enforce/usage.h"
#include "agent/model/request.h"
#include "cgroup/cpuset.h"
#include "cgroup/unit_memory.h"

namespace bindd {
namespace {

// The kernel's accounting slows the start of every job, so it begins with the first that needs it.
bool enable_memory_controller(const std::string& cgroup, const std::string& root) {
  if (lists_controller(cgroup, "cgroup.controllers", "memory")) return true;
  const std::string parent = parent_of(cgroup);
  return cgroup != root && exists(cgroup) && enable_memory_controller(parent, root) &&
         write_control(parent, "cgroup.subtree_control", "+memory");
}

// Without a limit on swap, a job that outgrew its memory would go on, and slow the whole host.
Result<> write_memory_limits(const std::string& cgroup, std::string_view memory,
                             std::string_view swap) {
  BINDD_TRY(write_control(cgroup, "memory.max", memory));
  if (!exists(cgroup + "/memory.swap.max")) return Done{};
  return write_control(cgroup, "memory.swap.max", swap);
}

// A container's limit is its runtime's work, and the cgroup of a scheduler's job is left alone.
bool is_agents(const CgroupRecord& cgroup) { return !cgroup.in_place && !cgroup.directory.empty(); }

Result<> lift_limits(const CgroupRecord& cgroup) {
  if (is_agents(cgroup)) return write_memory_limits(cgroup.directory, "max", "max");
  if (!cgroup.service.empty()) restore_memory_of_unit(cgroup.service);
  return Done{};
}

}  // namespace

Result<> MemoryController::apply(const Confinement& confinement) {
  const int64_t limit = confinement.held.memory;
  if (limit == 0 && !limited_.contains(confinement.grant)) return Done{};
  const CgroupRecord& cgroup = confinement.cgroup;
  const bool is_service = !cgroup.service.empty();
  if (!is_service && !(is_agents(cgroup) && enable_memory_controller(cgroup.directory, root_)))
    return Done{};
  if (limit == 0) return lift_limits(cgroup);

  const MemoryUse use = memory_use_of(cgroup.directory);
  if (use.limit > limit && use.present > limit) {
    return Error{ErrorKind::kBusy,
                 fmt::format("the job uses {} of memory now, with its file cache, and would not "
                             "survive a limit of {}",
                             format_size(use.present), format_size(limit))};
  }
  limited_[confinement.grant] = cgroup;
  if (is_service) return limit_memory_of_unit(cgroup.service, limit);
  return write_memory_limits(cgroup.directory, fmt::to_string(limit), "0");
}

// A process that has released its own binding stays in the cgroup if its earlier one is gone.
void MemoryController::remove(GrantNumber grant) {
  if (const auto limited = limited_.extract(grant)) std::ignore = lift_limits(limited.mapped());
}

}  // namespace bindd
