// Where what runs differs from what was granted.
#pragma once

#include <array>
#include <string>
#include <string_view>
#include <vector>

#include "agent/tools/audit/survey.h"

namespace bindd::cli {

inline constexpr std::array<std::string_view, 5> kFindingKinds = {"cpuset", "escape", "overlap",
                                                                  "crowding", "stranger"};

struct Finding {
  std::string_view kind;
  const Holder* holder = nullptr;
  pid_t pid = 0;  // 0 if it is about no one process
  CpuSet cpus;    // those at fault
  std::string message;

  // Whether applying the grant again should end it.
  bool is_repairable() const {
    return holder->creator && holder->is_bound && (kind == "cpuset" || kind == "escape");
  }
  json::object to_json() const;
};

// Jobs that share CPUs, of which neither is the other's ancestor.
std::vector<Finding> find_overlaps(const std::vector<Holder>& holders);
// Cgroups whose effective CPUs are not the granted ones.
std::vector<Finding> find_wrong_cpusets(const std::vector<Holder>& holders,
                                        const Hierarchy& hierarchy);
// Escapes, crowding and strangers.
std::vector<Finding> find_misplaced_threads(const std::vector<Holder>& holders,
                                            const std::vector<Process>& processes);

}  // namespace bindd::cli
