#include "agent/enforce/masks.h"

#include <set>
#include <tuple>
#include <utility>

#include "agent/enforce/affinity.h"

namespace bindd {
namespace {

// A thread that a bound one starts is born bound, so the passes end unless the process fights back.
constexpr int kMostPasses = 16;

bool failed(const Result<>& bound) { return !bound && bound.error().kind != ErrorKind::kNotFound; }

}  // namespace

std::vector<ThreadMask> masks_of(pid_t pid) {
  std::vector<ThreadMask> masks;
  for (const pid_t thread : threads_of(pid)) {
    if (Result<CpuSet> mask = affinity_of(thread)) masks.push_back({thread, *std::move(mask)});
  }
  return masks;
}

void restore_masks(const std::vector<ThreadMask>& masks) {
  for (const ThreadMask& mask : masks) std::ignore = set_affinity(mask.thread, mask.cpus);
}

Result<> bind_process(pid_t pid, const CpuSet& cpus) {
  std::set<pid_t> bound;
  bool changed = true;
  for (int pass = 0; changed && pass < kMostPasses; ++pass) {
    changed = false;
    for (const ThreadMask& mask : masks_of(pid)) {
      if (!bound.insert(mask.thread).second || (pass > 0 && mask.cpus == cpus)) continue;
      if (Result<> result = bind_thread(mask.thread, cpus); failed(result)) return result;
      changed = true;
    }
  }
  return Done{};
}

std::vector<ThreadMask> plan_masks(std::span<const pid_t> pids, const CpuChange& change,
                                   const WatchList& watches) {
  std::vector<ThreadMask> plan;
  const auto nearest = watches.nearest(pids);
  for (const pid_t pid : pids) {
    const ProcessWatch* const watch = nearest.at(pid);
    const std::optional<CpuSet> slot = watch != nullptr ? watch->slot : std::nullopt;
    for (const ThreadMask& mask : masks_of(pid)) {
      plan.push_back({mask.thread, change.next_mask(mask.cpus, slot)});
    }
  }
  return plan;
}

Result<> apply_masks(const std::vector<ThreadMask>& plan) {
  Result<> outcome = Done{};
  for (const ThreadMask& mask : plan) {
    Result<> bound = bind_thread(mask.thread, mask.cpus);
    if (outcome && failed(bound)) outcome = std::move(bound);
  }
  return outcome;
}

Result<> apply_masks(std::vector<ThreadMask> plan, const CpuChange& change,
                     const std::function<std::vector<pid_t>()>& list_processes) {
  if (change.from == change.to) return apply_masks(plan);
  std::set<pid_t> seen;
  for (int pass = 0; !plan.empty() && pass < kMostPasses; ++pass) {
    BINDD_TRY(apply_masks(plan));
    for (const ThreadMask& mask : std::exchange(plan, {})) seen.insert(mask.thread);
    for (const pid_t pid : list_processes()) {
      for (const auto& [thread, cpus] : masks_of(pid)) {
        if ((cpus == change.from || !change.to.contains(cpus)) && !seen.contains(thread))
          plan.push_back({thread, change.next_mask(cpus, std::nullopt)});
      }
    }
  }
  return Done{};
}

}  // namespace bindd
