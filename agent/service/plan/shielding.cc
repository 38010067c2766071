#include "agent/service/plan/shielding.h"

#include "agent/service/admit/naming.h"

namespace bindd {

OrRefusal<Done> check_can_be_shielded(const Ledger& ledger, const Binding& job) {
  const auto never = [](std::string why) {
    return Refusal{{ErrorKind::kNever, std::move(why)}, Stage::kPolicy};
  };
  if (!job.key.source.empty() || job.asked().overlap) {
    return never(
        "-bshield: a job of a scheduler or a container engine stays in that program's cgroup, so "
        "it cannot enter a shield");
  }
  const Binding* top = &job;
  while (top->parent != kNoGrant) top = &ledger.at(top->parent);
  if (top == &job || top->has_own_shield()) return Done{};
  return never(
      fmt::format("-bshield: only a top-level job can raise a shield, and this one would "
                  "lie inside {}, which has no shield",
                  name_of(*top)));
}

CpuSet lent_by_others(const Ledger& ledger, const Binding& job) {
  CpuSet lent;
  for (const auto& [grant, other] : ledger.bindings()) {
    if (grant != job.grant && other.parent == kNoGrant && other.is_suspended())
      lent |= other.cpus();
  }
  return lent;
}

OrRefusal<Done> check_shield_leaves_a_cpu(const Ledger& ledger, const Site& site,
                                          const Binding& job, const CpuSet& cpus) {
  if (job.parent != kNoGrant) return Done{};
  CpuSet outside = site.online() - site.state().isolated - cpus;
  if (outside.empty()) {
    return Refusal{{ErrorKind::kNever,
                    fmt::format("-bshield: a shield on {} would leave no CPU for the rest of "
                                "the host; ask for fewer, or set reserved_cpus",
                                name_cpus(cpus))},
                   Stage::kPolicy};
  }
  for (const Binding* other : ledger.holders_below(kNoGrant)) {
    if (other->grant == job.grant || !other->has_own_shield() || other->is_lingering()) continue;
    outside -= other->cpus();
    if (!outside.empty()) continue;
    return Refusal{{ErrorKind::kBusy,
                    fmt::format("-bshield: a shield on {} would leave no CPU for the rest of "
                                "the host, while {} has its shield",
                                name_cpus(cpus), name_of(*other))},
                   Stage::kPolicy,
                   Waiting::kMayHelp};
  }
  return Done{};
}

}  // namespace bindd
