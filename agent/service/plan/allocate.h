// Turns a spec into its allocation, by placement or by a scheduler's choice or count. Every plan
// that gives out CPUs gets them here.
#pragma once

#include "agent/service/plan/pool.h"
#include "agent/service/plan/refusal.h"

namespace bindd {

// Finding the words for a refusal costs far more than the refusal.
enum class Reason { kWanted, kUnwanted };

OrRefusal<Allocation> allocate(const Pool& pool, const Spec& spec, Reason reason = Reason::kWanted);

// Allocates GPUs to a job that gets no CPUs. The job's slots have only GPUs too.
OrRefusal<Allocation> allocate_gpus_alone(const Pool& pool, const Request& request, Reason reason);

// Allocates to a live job at a new size. `job` has its new spec, and still its old allocation.
OrRefusal<Allocation> allocate_resized(const Pool& pool, const Binding& job, const Ledger& ledger,
                                       Reason reason = Reason::kWanted);

// What waiting can do for a spec that the pool has refused as busy.
Waiting prospects_of(const Pool& pool, const Spec& spec);
// A spec that fits whenever `spec` does, for asking only whether it fits.
Spec quickest_to_place(Spec spec);

// What an unplaced binding still holds, since the job will use what its scheduler gave it.
Allocation unplaced_allocation(const Binding& binding, const Ledger& ledger);

// A process keeps the resources that cannot move, so `next` takes them from `before`, slot by slot.
void keep_immovable(Allocation& next, const Allocation& before);

// Sets the allocation's memory nodes, which follow from its CPUs.
void add_memory(const Topology& topology, Allocation& allocation);

}  // namespace bindd
