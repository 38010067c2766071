// What the kernel says of a process's command, and of the CPU time that processes and cgroups used.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "agent/base/time_text.h"
#include "agent/enforce/process_tree.h"

namespace bindd {

// Its words with blanks between them, and cut short if they are many. For a bindctl that is about
// to become a command, it is that command. Empty if the process has ended.
std::string command_of(const ProcessId& process);
// Whether the /proc that this process sees shows other users' processes.
bool sees_all_processes(const ProcessId& viewer);

// On the clock that counts from boot.
Milliseconds start_of(const ProcessId& process);

// Adds up the CPU time of processes, their descendants, and all that they have waited for. The
// kernel can tell a process's time until the parent has collected its exit status.
class CpuTimeWalk {
 public:
  explicit CpuTimeWalk(ProcessTree& tree) : tree_(&tree) {}

  void add(const ProcessId& root) { roots_.push_back(root); }
  // Reads one more process or thread. False if none was left.
  bool step();
  // Nothing while steps are left, or if a root had gone.
  std::optional<Milliseconds> time() const;

 private:
  bool count(pid_t pid, const std::function<bool(const ProcessStat&)>& is_meant);

  ProcessTree* tree_;
  std::vector<ProcessId> roots_;
  std::vector<std::pair<pid_t, pid_t>> threads_;   // each after its process
  std::vector<std::pair<pid_t, pid_t>> children_;  // each after its parent
  int64_t ticks_ = 0;
  bool is_known_ = true;
};

// Of all that ever ran in a cgroup. Only cgroup v2 counts this beside a cpuset.
std::optional<Milliseconds> cpu_time_of(const std::string& cgroup);

}  // namespace bindd
