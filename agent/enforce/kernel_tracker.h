// The tracker of real processes. A grant has the processes in its cgroup, and its *loose*
// processes, which were attached without a cgroup. Their descendants and orphans are loose too.
// Controllers tell the tracker what they have bound, and ask it which processes to bind again.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "agent/enforce/anchors.h"
#include "agent/enforce/cgroup_watch.h"
#include "agent/enforce/controller.h"
#include "agent/enforce/orphan_finder.h"
#include "agent/enforce/process_tracker.h"

namespace bindd {

// A process that a controller has taken into a grant.
struct Arrival {
  ProcessWatch watch;
  std::span<const ProcessStat> family;  // the process and its descendants
  bool others_follow = false;           // The end of this process does not end the job.
};

class KernelTracker final : public ProcessTracker {
 public:
  KernelTracker(EventQueue events, std::optional<Hierarchy> cpusets)
      : events_(std::move(events)), cpusets_(std::move(cpusets)) {}
  KernelTracker(const KernelTracker&) = delete;
  KernelTracker& operator=(const KernelTracker&) = delete;

  Result<ProcessId> identify(pid_t pid) override;
  std::optional<GrantNumber> grant_of(const ProcessId& process) override;
  std::vector<ProcessId> watched(GrantNumber grant) const override;
  Result<std::vector<ProcessStat>> processes_of(GrantNumber grant) override;

  Result<> watch_anchor(GrantNumber grant, const Anchor& anchor) override {
    return anchors_.watch(grant, anchor, cpusets_, events_);
  }
  void adopt_anchor(GrantNumber grant, const Anchor& anchor) override;
  bool anchor_gone(GrantNumber grant) override;
  bool has_processes(GrantNumber grant) override;
  void forget(GrantNumber grant) override;

  int event_fd() const override { return events_.fd(); }
  std::vector<GrantNumber> take_events() override;
  std::vector<GrantNumber> unsure() const override;

  // From now on, the end of the process raises the grant's event.
  Result<ProcessWatch> open_watch(const ProcessId& process, GrantNumber grant) {
    return ProcessWatch::open(process, events_, grant);
  }
  std::vector<ProcessStat> descendants_of(const ProcessId& process) {
    return tree_.descendants_of(process);
  }
  void add_loose(const Confinement& confinement, Arrival arrival, bool is_bound);
  void add_to_cgroup(GrantNumber grant, Arrival arrival);

  // Adopts processes from an earlier agent or another grant. A dead process may have left orphans.
  void adopt_loose(const Confinement& confinement, std::span<const ProcessId> processes,
                   bool is_bound);
  // Null if the grant has no loose process.
  WatchList* loose_watches(GrantNumber grant);
  std::vector<pid_t> find_loose(GrantNumber grant);
  // The process leaves the grant, and its descendants stay.
  void remove_loose(GrantNumber grant, pid_t pid);
  void forget_loose(GrantNumber grant);

  // Even after a failure the cgroup belongs to the grant, and it is then watched as on v1. The
  // owner of a cgroup that is confined in place decides which processes leave it, so none is an
  // escapee.
  Result<> watch_cgroup(const Confinement& confinement, const std::string& directory,
                        bool in_place);
  // The grant must have a cgroup.
  CgroupWatch& cgroup_watch(GrantNumber grant) { return cgroups_.at(grant); }
  // The grant whose cgroup is this directory or its nearest ancestor.
  std::optional<GrantNumber> grant_around(std::string directory) const;
  void forget_cgroup(GrantNumber grant);

 private:
  struct Loose {
    WatchList watches;
    OrphanFinder orphans;
    int64_t since = 0;  // as in the Confinement
    bool others_follow = false;
  };

  Loose& loose_of(const Confinement& confinement, bool is_bound);
  std::optional<GrantNumber> loose_grant_of(const ProcessId& process) const;
  bool has_a_crowd(GrantNumber grant);
  void disown(pid_t pid);
  bool watch_orphans(GrantNumber grant, Loose& loose);
  void remember_members(GrantNumber grant);
  bool watch_escapees(GrantNumber grant);

  EventQueue events_;
  std::optional<Hierarchy> cpusets_;
  ProcessTree tree_;
  Anchors anchors_;
  std::map<GrantNumber, Anchor> unwatched_anchors_;
  std::map<GrantNumber, Loose> loose_;
  std::unordered_map<pid_t, GrantNumber> grants_by_pid_;  // of the watched loose processes
  std::map<GrantNumber, CgroupWatch> cgroups_;
  std::map<GrantNumber, OrphanFinder> escapees_;  // for each of the agent's own cgroups
  std::map<std::string, GrantNumber> grants_by_directory_;
};

}  // namespace bindd
