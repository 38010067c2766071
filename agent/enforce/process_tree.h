// Finds the descendants of processes. Most kernels list each thread's children
// (CONFIG_PROC_CHILDREN). On other kernels, a table of parents is read from all of /proc. For one
// second after that, only new pids are read, so that a burst of calls costs one scan.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <map>
#include <span>
#include <vector>

#include "agent/enforce/process.h"

namespace bindd {

class ProcessTree {
 public:
  ProcessTree();

  // Parents come before their children.
  std::vector<ProcessStat> descendants_of(const ProcessId& root);
  // The children of `parents` that started at `start_time` or later, and perhaps other processes.
  std::vector<pid_t> possible_children(std::span<const pid_t> parents, uint64_t start_time);
  // Lets a walk take small steps. Without the kernel's lists, the first thread has all children.
  std::vector<pid_t> children_of_thread(pid_t process, pid_t thread);

 private:
  struct Row {
    pid_t parent = 0;
    uint64_t start_time = 0;
  };

  std::vector<pid_t> children_of(pid_t parent) const;
  void refresh_table();
  void read_row(pid_t pid);

  bool kernel_lists_children_;
  std::map<pid_t, Row> table_;
  pid_t newest_pid_ = 0;
  std::chrono::steady_clock::time_point scanned_at_;
};

// The pids that were handed out after `elder`. Returns nothing if `elder` is old or they are many.
std::optional<std::vector<pid_t>> pids_since(const ProcessId& elder);

}  // namespace bindd
