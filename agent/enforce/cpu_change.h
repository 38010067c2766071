// Which CPUs a thread or a slot gets when its grant's CPUs change.
#pragma once

#include <optional>
#include <vector>

#include "agent/model/cpu_set.h"

namespace bindd {

// Maps `part` of `from` to the CPUs of the same ranks in `to`. Returns `part` if the sizes differ.
CpuSet translate(const CpuSet& part, const CpuSet& from, const CpuSet& to);

struct SlotMove {
  CpuSet from;
  CpuSet to;
};
using SlotMoves = std::vector<SlotMove>;

// A slot's new CPUs. They come from `moves` if it lists the slot, and otherwise from translate().
CpuSet next_slot(const CpuSet& slot, const SlotMoves& moves, const CpuSet& from, const CpuSet& to);

// A grant's CPUs before and after a change, and which of them are usable at each time.
struct CpuChange {
  CpuSet from;
  CpuSet usable_before;
  CpuSet to;
  CpuSet usable_now;
  SlotMoves moves;

  // The mask for a thread that had `mask`, in a process that was given `slot`. A thread that
  // narrowed its own mask stays narrow. Any other thread gets its whole slot or grant, so that a
  // CPU that came back online is used again.
  CpuSet next_mask(const CpuSet& mask, const std::optional<CpuSet>& slot) const;
};

}  // namespace bindd
