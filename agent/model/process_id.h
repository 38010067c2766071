// Processes and cgroups as the journal knows them.
#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <string>

namespace bindd {

// Pids are reused; a pid and its start time are not.
struct ProcessId {
  int pid = 0;
  uint64_t start_time = 0;  // clock ticks since boot

  auto operator<=>(const ProcessId&) const = default;
};

// A binding ends when either of these is gone.
struct Anchor {
  std::optional<ProcessId> process;
  std::string cgroup;  // a directory below /sys/fs/cgroup, or a path as in /proc/PID/cgroup

  bool empty() const { return !process && cgroup.empty(); }
};

}  // namespace bindd
