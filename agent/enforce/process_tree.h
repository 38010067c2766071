// Who descends from whom. Most kernels list each thread's children (CONFIG_PROC_CHILDREN). For the
// others, a table of parents is read from all of /proc, and for a second after that only the pids
// handed out since are read, so that a burst of calls costs one scan.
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
  // At least the children of `parents` that started at `start_time` or later.
  std::vector<pid_t> possible_children(std::span<const pid_t> parents, uint64_t start_time);
  // For a walk in small steps. A kernel without lists gives all children to the first thread.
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

// Every pid handed out after that of `elder`, if it is young and they are few.
std::optional<std::vector<pid_t>> pids_since(const ProcessId& elder);

}  // namespace bindd
