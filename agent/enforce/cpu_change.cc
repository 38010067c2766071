#include "agent/enforce/cpu_change.h"

#include <algorithm>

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

CpuSet next_slot(const CpuSet& slot, const SlotMoves& moves, const CpuSet& from, const CpuSet& to) {
  const auto move = std::ranges::find(moves, slot, &SlotMove::from);
  return move != moves.end() ? move->to : translate(slot, from, to);
}

CpuSet CpuChange::next_mask(const CpuSet& mask, const std::optional<CpuSet>& slot) const {
  // A restarted agent, or a launcher that sets masks itself, leaves only the mask to tell the slot.
  if (!slot && mask != from && std::ranges::count(moves, mask, &SlotMove::from) > 0)
    return next_mask(mask, mask);
  const CpuSet& old_home = slot ? *slot : from;
  const CpuSet new_home = slot ? next_slot(*slot, moves, from, to) : to;
  if (const CpuSet had = old_home & usable_before; had.contains(mask) && mask != had) {
    CpuSet narrow = translate(mask, old_home, new_home) & new_home & usable_now;
    if (!narrow.empty()) return narrow;
  }
  return new_home.intersects(usable_now) ? new_home & to : to;
}

}  // namespace bindd
