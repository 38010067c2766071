// Processes and cgroups as the journal knows them.
#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <string>

namespace bindd {

// The kernel reuses pids, but a pid with its start time names only one process.
struct ProcessId {
  int pid = 0;
  uint64_t start_time = 0;  // clock ticks since boot

  auto operator<=>(const ProcessId&) const = default;
};

// A binding ends when its anchor's process or cgroup is gone.
struct Anchor {
  std::optional<ProcessId> process;
  std::string cgroup;  // a directory below /sys/fs/cgroup, or a path as in /proc/PID/cgroup

  bool empty() const { return !process && cgroup.empty(); }
  bool operator==(const Anchor&) const = default;
};

}  // namespace bindd
