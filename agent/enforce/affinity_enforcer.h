// Enforcement by masks alone, which needs no privilege and which a process can undo. The cgroup
// enforcer uses one for anchors, and for the processes that it may not move.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <unordered_map>

#include "agent/enforce/anchors.h"
#include "agent/enforce/enforcer.h"
#include "agent/enforce/family.h"
#include "agent/enforce/survivors.h"
#include "agent/enforce/watch_list.h"

namespace bindd {

class AffinityEnforcer final : public Enforcer {
 public:
  struct Options {
    bool binds = true;                 // if not, processes are only watched
    std::optional<Hierarchy> cpusets;  // only ever read
    std::string warning;               // given with every attachment that asked for a cgroup
  };

  AffinityEnforcer(Options options, EventQueue events)
      : options_(std::move(options)), events_(std::move(events)) {}

  Enforcement strongest() const override;
  Result<ProcessId> identify(pid_t pid) override;
  std::optional<CpuSet> cpuset_of(const ProcessId& process) override;
  std::optional<GrantNumber> grant_of(const ProcessId& process) override;

  Result<Attached> attach(const Confinement& confinement, const ProcessId& process,
                          const AttachOptions& options) override;
  Result<> update(const Confinement& confinement) override;
  Result<> evict(GrantNumber grant, const Refuge& refuge) override;
  void forget(GrantNumber grant) override;

  Result<> watch_anchor(GrantNumber grant, const Anchor& anchor) override;
  bool anchor_gone(GrantNumber grant) override { return anchors_.gone(grant); }
  bool has_processes(GrantNumber grant) override;

  int event_fd() const override { return events_.fd(); }
  std::vector<GrantNumber> take_events() override;

  Foothold foothold(GrantNumber grant) const override;
  void restore(const Confinement& confinement, const Foothold& foothold) override;
  std::vector<FoundCgroup> find_cgroups() override { return {}; }

  EventQueue& events() { return events_; }
  ProcessTree& tree() { return tree_; }
  // Nothing unless the grant has had processes here.
  const CpuSet* cpus_of(GrantNumber grant) const;
  // The process has joined another grant.
  void disown(pid_t pid);
  // Fails if an unprivileged caller's process would gain CPUs outside its cpuset.
  Result<> check_no_gain(pid_t pid, const CpuSet& cpus, const AttachOptions& options) const;

 private:
  struct Job {
    Confinement confinement;
    bool is_bound = false;
    CpuSet usable;  // its CPUs that were online when masks were last set
    WatchList watched;
    Lineage lineage;
  };

  bool remember(Job& job, const ProcessStat& process);
  void drop(GrantNumber grant);
  void remove_ended(Job& job);
  bool watch_orphans(Job& job);
  std::vector<pid_t> processes_of(Job& job);

  Options options_;
  EventQueue events_;
  ProcessTree tree_;
  Anchors anchors_;
  std::map<GrantNumber, Job> jobs_;
  std::unordered_map<pid_t, GrantNumber> watchers_;
};

}  // namespace bindd
