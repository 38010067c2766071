// Watches processes of one grant, and remembers their slots. Each end raises the grant's event.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "agent/enforce/cpu_change.h"
#include "agent/enforce/descriptor_quota.h"
#include "agent/enforce/event_queue.h"
#include "agent/enforce/process.h"
#include "agent/model/enforcement.h"

namespace bindd {

struct ProcessWatch {
  ProcessId id;
  UniqueFd pidfd;  // invalid while the agent has no descriptor to spare
  std::optional<CpuSet> slot;
  QuotaShare share;

  // Opens a pidfd that fires the tag `grant` in `events`.
  static Result<ProcessWatch> open(const ProcessId& process, EventQueue& events, GrantNumber grant);
};

class WatchList {
 public:
  WatchList(EventQueue& events, GrantNumber grant, CpuSet cpus)
      : events_(&events), grant_(grant), cpus_(std::move(cpus)) {}

  void add(ProcessWatch watch);
  // Returns false if the process has ended. If no pidfd can be had, the watch is retried later.
  bool watch(const ProcessId& process, std::optional<CpuSet> slot = std::nullopt);
  // Call this when the process has joined another grant.
  void remove(pid_t pid);
  // Returns the pids of the removed processes.
  std::vector<pid_t> remove_ended();
  // Like remove_ended(), but stops at the first process that is alive.
  std::vector<pid_t> remove_first_ended();

  size_t size() const { return watches_.size(); }
  bool empty() const { return watches_.empty(); }
  bool any_alive() const;
  bool contains(const ProcessId& process) const;
  std::vector<ProcessId> processes() const;
  // For each pid, the watch of that process or of its nearest ancestor in the list, or null.
  std::map<pid_t, const ProcessWatch*> nearest(std::span<const pid_t> pids) const;

  // The grant's CPUs. When they change, each watch's slot moves to the CPUs that replace it.
  const CpuSet& cpus() const { return cpus_; }
  void move_to(const CpuSet& cpus, const SlotMoves& moves = {});

 private:
  EventQueue* events_;
  GrantNumber grant_;
  CpuSet cpus_;
  std::map<pid_t, ProcessWatch> watches_;
};

}  // namespace bindd
