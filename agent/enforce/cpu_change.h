// Which CPUs a thread or a slot gets when those of its grant change.
#pragma once

#include <optional>
#include <vector>

#include "agent/model/cpu_set.h"

namespace bindd {

// If `to` is as large as `from`, the CPUs that have the same ranks in `to`; else `part` itself.
CpuSet translate(const CpuSet& part, const CpuSet& from, const CpuSet& to);

// A slot's CPUs before and after.
struct SlotMove {
  CpuSet from;
  CpuSet to;
};
using SlotMoves = std::vector<SlotMove>;

// What becomes of a slot's CPUs: what `moves` says, and otherwise what translate() does.
CpuSet next_slot(const CpuSet& slot, const SlotMoves& moves, const CpuSet& from, const CpuSet& to);

// A grant's CPUs before and after, and which of them were and are to be had.
struct CpuChange {
  CpuSet from;
  CpuSet usable_before;
  CpuSet to;
  CpuSet usable_now;
  SlotMoves moves;

  // The mask for a thread that had `mask`, in a process that was given `slot`. A thread that
  // narrowed itself stays narrow; any other gets its whole slot or grant, so that a CPU that has
  // come back is used again.
  CpuSet next_mask(const CpuSet& mask, const std::optional<CpuSet>& slot) const;
};

}  // namespace bindd
