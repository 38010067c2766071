// The processes of one grant whose ends raise an event.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "agent/enforce/event_queue.h"
#include "agent/enforce/process.h"
#include "agent/model/cpu_set.h"

namespace bindd {

class WatchList {
 public:
  struct Entry {
    ProcessId id;
    UniqueFd pidfd;
    std::optional<CpuSet> slot;
  };

  // A pidfd that fires `grant` in `events`, ready to be added.
  static Result<Entry> open(const ProcessId& process, EventQueue& events, GrantNumber grant);

  void add(Entry entry);
  // Opens and adds; false if the process has ended.
  bool watch(const ProcessId& process, EventQueue& events, GrantNumber grant);
  bool remove(pid_t pid) { return entries_.erase(pid) > 0; }
  void remove_ended();

  bool empty() const { return entries_.empty(); }
  bool any_alive() const;
  bool contains(const ProcessId& process) const;
  std::vector<ProcessId> processes() const;

  // Whether the process or an ancestor of it is in the list.
  bool covers(pid_t pid) const { return nearest(pid) != nullptr; }
  // The slot of the process, or of its nearest ancestor in the list.
  std::optional<CpuSet> slot_of(pid_t pid) const;
  // Gives every slot the CPUs that take its place when a grant moves.
  void move_slots(const CpuSet& from, const CpuSet& to);

 private:
  const Entry* nearest(pid_t pid) const;

  std::map<pid_t, Entry> entries_;
};

}  // namespace bindd
