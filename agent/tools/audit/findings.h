// Finds where the running processes differ from the grants.
#pragma once

#include <array>
#include <string>
#include <string_view>
#include <vector>

#include "agent/tools/audit/holders.h"

namespace bindd::cli {

enum class FindingKind {
  kCpuset,
  kEscape,
  kOverlap,
  kCrowding,
  kStranger,
  kUnbound,
  kUnreachable,
  kShield,
  kInterrupt
};
constexpr auto names_of(FindingKind) {
  return std::to_array<std::string_view>({"cpuset", "escape", "overlap", "crowding", "stranger",
                                          "unbound", "unreachable", "shield", "interrupt"});
}

struct Finding {
  FindingKind kind = FindingKind::kCpuset;
  const Holder* holder = nullptr;  // null for a finding about the agent
  pid_t pid = 0;                   // 0 if the finding concerns no single process
  CpuSet cpus;                     // the CPUs that are at fault
  std::string message;

  // Whether applying the grant again should remove the fault.
  bool is_repairable() const {
    if (kind == FindingKind::kShield) return true;
    return (kind == FindingKind::kCpuset || kind == FindingKind::kEscape) && holder->creator &&
           holder->is_bound;
  }

  // A finding is only ever written, never read.
  static void fields(const Finding& self, auto&& field) {
    field(always("kind"), self.kind);
    field(always("job"), self.holder != nullptr ? self.holder->job : "");
    field(if_any("source"), self.holder != nullptr ? self.holder->source : "");
    field(if_any("pid"), self.pid);
    field(always("cpus"), self.cpus);
    field(always("repairable"), self.is_repairable());
    field(always("message"), self.message);
  }
};

// Jobs that run without the binding that they should have.
std::vector<Finding> find_unbound(const std::vector<Holder>& holders);
// Jobs that share CPUs although neither job is the other's ancestor.
std::vector<Finding> find_overlaps(const std::vector<Holder>& holders);
// Cgroups whose effective CPUs differ from the granted CPUs.
std::vector<Finding> find_wrong_cpusets(const std::vector<Holder>& holders,
                                        const Hierarchy& hierarchy);
// Escapes, crowding and strangers.
std::vector<Finding> find_misplaced_threads(const std::vector<Holder>& holders,
                                            const std::vector<Process>& processes,
                                            const Hierarchy* hierarchy);

}  // namespace bindd::cli
