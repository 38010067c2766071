#include "agent/enforce/cpu_change.h"

namespace bindd {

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

}  // namespace bindd
