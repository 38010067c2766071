#include "agent/enforce/masks.h"

#include <set>
#include <tuple>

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

CpuSet translate(const CpuSet& part, const CpuSet& from, const CpuSet& to) {
  if (from.size() != to.size()) return part;
  CpuSet moved;
  int counterpart = to.first();
  for (const int cpu : from) {
    if (part.contains(cpu)) moved.insert(counterpart);
    counterpart = to.next(counterpart);
  }
  return moved;
}

CpuSet CpuChange::next_mask(const CpuSet& mask, const std::optional<CpuSet>& slot) const {
  const CpuSet home = slot.value_or(from) & usable_before;
  if (home.contains(mask) && mask != home) {
    CpuSet narrow = translate(mask, from, to) & usable_now;
    if (!narrow.empty()) return narrow;
  }
  if (slot) {
    CpuSet whole_slot = translate(*slot, from, to) & to;
    if (whole_slot.intersects(usable_now)) return whole_slot;
  }
  return to;
}

std::vector<ThreadMask> plan_masks(pid_t pid, const CpuChange& change,
                                   const std::optional<CpuSet>& slot) {
  std::vector<ThreadMask> plan = masks_of(pid);
  for (ThreadMask& mask : plan) mask.cpus = change.next_mask(mask.cpus, slot);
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

}  // namespace bindd
