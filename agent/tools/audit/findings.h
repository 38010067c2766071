// Where what runs differs from what was granted.
#pragma once

#include <array>
#include <string>
#include <string_view>
#include <vector>

#include "agent/tools/audit/holders.h"

namespace bindd::cli {

enum class FindingKind { kCpuset, kEscape, kOverlap, kCrowding, kStranger, kUnbound, kUnreachable };
constexpr auto names_of(FindingKind) {
  return std::to_array<std::string_view>(
      {"cpuset", "escape", "overlap", "crowding", "stranger", "unbound", "unreachable"});
}

struct Finding {
  FindingKind kind = FindingKind::kCpuset;
  const Holder* holder = nullptr;  // none if it is about the agent
  pid_t pid = 0;                   // 0 if it is about no one process
  CpuSet cpus;                     // those at fault
  std::string message;

  // Whether applying the grant again should end it.
  bool is_repairable() const {
    return (kind == FindingKind::kCpuset || kind == FindingKind::kEscape) && holder->creator &&
           holder->is_bound;
  }

  // It is only ever written.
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
// Jobs that share CPUs, of which neither is the other's ancestor.
std::vector<Finding> find_overlaps(const std::vector<Holder>& holders);
// Cgroups whose effective CPUs are not the granted ones.
std::vector<Finding> find_wrong_cpusets(const std::vector<Holder>& holders,
                                        const Hierarchy& hierarchy);
// Escapes, crowding and strangers.
std::vector<Finding> find_misplaced_threads(const std::vector<Holder>& holders,
                                            const std::vector<Process>& processes);

}  // namespace bindd::cli
