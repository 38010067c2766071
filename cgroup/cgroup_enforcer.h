// Enforcement by cpuset cgroups, which a process cannot undo. Every grant's cgroup, a child's too,
// lies directly below the root. A process that must stay where it is gets masks, and a warning.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "agent/enforce/affinity_enforcer.h"
#include "cgroup/cgroup_root.h"
#include "cgroup/job_cgroup.h"

namespace bindd {

class CgroupEnforcer final : public Enforcer {
 public:
  // If `strict`, a cpuset that does not take is an error; otherwise masks stand in for it.
  CgroupEnforcer(std::unique_ptr<CgroupRoot> root, EventQueue events, bool strict);
  CgroupEnforcer(const CgroupEnforcer&) = delete;
  CgroupEnforcer& operator=(const CgroupEnforcer&) = delete;
  ~CgroupEnforcer() override;

  Enforcement strongest() const override { return Enforcement::kCgroup; }
  Result<ProcessId> identify(pid_t pid) override { return masks_.identify(pid); }
  std::optional<CpuSet> cpuset_of(const ProcessId& process) override {
    return masks_.cpuset_of(process);
  }
  std::optional<GrantNumber> grant_of(const ProcessId& process) override;

  Result<Attached> attach(const Confinement& confinement, const ProcessId& process,
                          const AttachOptions& options) override;
  Result<> update(const Confinement& confinement) override;
  void notice_hotplug() override;
  Result<> evict(GrantNumber grant, const Refuge& refuge) override;
  void forget(GrantNumber grant) override;

  Result<> watch_anchor(GrantNumber grant, const Anchor& anchor) override {
    return masks_.watch_anchor(grant, anchor);
  }
  bool anchor_gone(GrantNumber grant) override { return masks_.anchor_gone(grant); }
  bool has_processes(GrantNumber grant) override;

  int event_fd() const override { return masks_.event_fd(); }
  std::vector<GrantNumber> take_events() override;

  Foothold foothold(GrantNumber grant) const override;
  void restore(const Confinement& confinement, const Foothold& foothold) override;
  std::vector<FoundCgroup> find_cgroups() override;

 private:
  // The arguments of one attach().
  struct Attachment {
    const Confinement& confinement;
    const ProcessId& process;
    const AttachOptions& options;

    const CpuSet& mask() const { return options.slot ? *options.slot : confinement.cpus; }
  };

  const Hierarchy& hierarchy() const { return root_->hierarchy(); }
  JobCgroup* find(GrantNumber grant);
  JobCgroup* job_around(std::string directory);
  JobCgroup& insert(JobCgroup job);
  void release(GrantNumber grant);
  Result<> hand_over(const JobCgroup& job, const Confinement& heir);
  void remove_leftovers();

  // In cgroup_attach.cc.
  Result<Attached> attach_by_moving(const Attachment& attachment, const std::string& from);
  Result<Attached> attach_in_place(const Attachment& attachment, const std::string& from);
  Result<Attached> attach_by_mask(const Attachment& attachment, std::string_view why);
  Result<Attached> attach_after_failure(const Attachment& attachment, const Error& failure);
  Result<Attached> bind_inside(JobCgroup& job, const Attachment& attachment);
  Result<CarriedLimits> may_move(const std::string& from, const AttachOptions& options);
  Result<> move_family(Family& family, JobCgroup& job, const Attachment& attachment);
  Result<std::string> cgroup_to_confine(const Attachment& attachment, const std::string& from);

  std::unique_ptr<CgroupRoot> root_;
  AffinityEnforcer masks_;
  bool strict_;
  std::map<GrantNumber, JobCgroup> jobs_;
  std::map<std::string, GrantNumber> grants_by_directory_;
  std::vector<std::string> leftovers_;  // no grant's any more, but not empty when last tried
};

}  // namespace bindd
