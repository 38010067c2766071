// What the kernel says of a process's command, and of the CPU time and the memory that jobs used.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "agent/base/time_text.h"
#include "agent/enforce/process_tree.h"

namespace bindd {

// The process's command line, cut short if it is long. For a bindctl that is about to exec a
// command, this is that command. The result is empty if the process has ended.
std::string command_of(const ProcessId& process);
// Whether the /proc of `viewer` shows other users' processes.
bool sees_all_processes(const ProcessId& viewer);

// The process's start, on the clock that counts from boot.
Milliseconds start_of(const ProcessId& process);

// Adds up the CPU time of processes, their descendants, and the children that they have waited for.
// The kernel can tell a process's time until the parent has collected its exit status.
class CpuTimeWalk {
 public:
  explicit CpuTimeWalk(ProcessTree& tree) : tree_(&tree) {}

  void add(const ProcessId& root) { roots_.push_back(root); }
  // Reads one more process or thread. Returns false if the walk is complete.
  bool step();
  // Returns nothing while steps are left, or if one of the root processes was gone.
  std::optional<Milliseconds> time() const;

 private:
  bool count(pid_t pid, const std::function<bool(const ProcessStat&)>& is_meant);

  ProcessTree* tree_;
  std::vector<ProcessId> roots_;
  std::vector<std::pair<pid_t, pid_t>> threads_;   // pairs of process and thread
  std::vector<std::pair<pid_t, pid_t>> children_;  // pairs of parent and child
  int64_t ticks_ = 0;
  bool is_known_ = true;
};

// The CPU time of all that ever ran in a cgroup. On v1, a cpuset's cgroup has no such counter.
std::optional<Milliseconds> cpu_time_of(const std::string& cgroup);

// Sizes are in bytes. A member keeps its default if the kernel does not count it.
struct MemoryUse {
  int64_t limit = INT64_MAX;
  int64_t present = 0;
  int64_t peak = 0;  // from Linux 5.19
  int64_t oom_kills = 0;
};
MemoryUse memory_use_of(const std::string& cgroup);

}  // namespace bindd
