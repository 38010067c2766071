// Processes of one grant whose ends raise its event, each with the slot that it was attached to.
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
  UniqueFd pidfd;  // none while the agent has no descriptor to spare
  std::optional<CpuSet> slot;
  QuotaShare share;

  // With a pidfd that fires `grant` in `events`.
  static Result<ProcessWatch> open(const ProcessId& process, EventQueue& events, GrantNumber grant);
};

class WatchList {
 public:
  WatchList(EventQueue& events, GrantNumber grant, CpuSet cpus)
      : events_(&events), grant_(grant), cpus_(std::move(cpus)) {}

  void add(ProcessWatch watch);
  // False if the process has ended. One that gets no pidfd counts as alive, and is tried again.
  bool watch(const ProcessId& process, std::optional<CpuSet> slot = std::nullopt);
  // The process has joined another grant.
  void remove(pid_t pid);
  // Returns their pids.
  std::vector<pid_t> remove_ended();
  // The same, but it stops at the first process that is alive.
  std::vector<pid_t> remove_first_ended();

  size_t size() const { return watches_.size(); }
  bool empty() const { return watches_.empty(); }
  bool any_alive() const;
  bool contains(const ProcessId& process) const;
  std::vector<ProcessId> processes() const;
  // For each pid, the watch of that process or of its nearest ancestor in the list, or null.
  std::map<pid_t, const ProcessWatch*> nearest(std::span<const pid_t> pids) const;

  // The grant's CPUs. When they change, every slot gets those that take the place of its own.
  const CpuSet& cpus() const { return cpus_; }
  void move_to(const CpuSet& cpus, const SlotMoves& moves = {});

 private:
  EventQueue* events_;
  GrantNumber grant_;
  CpuSet cpus_;
  std::map<pid_t, ProcessWatch> watches_;
};

}  // namespace bindd
