// How a grant is tied to the running system: plain data that survives in the journal.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "agent/model/cpu_set.h"

namespace bindd {

using GrantNumber = uint64_t;

enum class Enforcement { kNone, kAffinity, kCgroup };

constexpr std::string_view to_string(Enforcement enforcement) {
  if (enforcement == Enforcement::kCgroup) return "cgroup";
  return enforcement == Enforcement::kAffinity ? "affinity" : "none";
}

// Pids are reused; a pid and its start time are not.
struct ProcessId {
  int pid = 0;
  uint64_t start_time = 0;  // clock ticks since boot

  bool operator==(const ProcessId&) const = default;
};

// A binding ends when either of these is gone.
struct Anchor {
  std::optional<ProcessId> process;
  std::string cgroup;  // a directory below /sys/fs/cgroup, or a path as in /proc/PID/cgroup

  bool empty() const { return !process && cgroup.empty(); }
};

struct Foothold {
  std::string cgroup;                // the cpuset's directory, if there is one
  bool in_place = false;             // the cgroup is somebody else's
  CpuSet original_cpus;              // what it had before, if so
  std::vector<ProcessId> processes;  // those being watched

  bool operator==(const Foothold&) const = default;
};

}  // namespace bindd
