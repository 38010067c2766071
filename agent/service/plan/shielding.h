// The rules that a plan with a shield must obey. The kernel enforces most of them too, but its
// refusal would come only after the job has waited, and would be hard to understand.
#pragma once

#include "agent/ledger/ledger.h"
#include "agent/service/plan/refusal.h"
#include "agent/service/site.h"

namespace bindd {

// Whether a job of this kind can have a shield, wherever it is placed.
OrRefusal<Done> check_can_be_shielded(const Ledger& ledger, const Binding& job);
// The CPUs that suspended jobs have lent. Their processes are still there, so no shield takes them.
CpuSet lent_by_others(const Ledger& ledger, const Binding& job);
// Whether the rest of the host would keep a CPU, if the job's shield had `cpus`.
OrRefusal<Done> check_shield_leaves_a_cpu(const Ledger& ledger, const Site& site,
                                          const Binding& job, const CpuSet& cpus);

}  // namespace bindd
