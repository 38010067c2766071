// Confines processes by cpuset cgroups, which a process cannot undo. The controller moves a process
// to its grant's cgroup, or confines the process's present cgroup, or sets masks with a warning.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "agent/enforce/affinity_controller.h"
#include "cgroup/cgroup_root.h"
#include "cgroup/cgroup_table.h"
#include "cgroup/service_watch.h"
#include "cgroup/shields.h"
#include "cgroup/systemd.h"

namespace bindd {

class CgroupController final : public CpuController {
 public:
  // If `strict`, a cpuset that has no effect is an error. Otherwise masks replace that cpuset.
  CgroupController(KernelTracker& tracker, std::unique_ptr<CgroupRoot> root, bool strict)
      : tracker_(tracker),
        root_(std::move(root)),
        masks_(tracker, {.cpusets = root_->hierarchy()}),
        cgroups_(tracker),
        shields_(*root_),
        services_(!hierarchy().unified && booted_with_systemd()),
        strict_(strict) {}

  Enforcement strongest() const override { return Enforcement::kCgroup; }
  std::optional<CpuSet> cpuset_of(const ProcessId& process) override;
  CgroupRecord cgroup_of(GrantNumber grant) const override;
  std::optional<CgroupRecord> cgroup_to_take(GrantNumber grant, const ProcessId& process,
                                             const AttachOptions& options) override;

  Result<Attached> attach(const Confinement& confinement, const ProcessId& process,
                          const AttachOptions& options) override;
  Result<> apply(const Confinement& confinement) override;
  void notice_hotplug() override;
  Result<> raise_shield(const Confinement& confinement) override {
    return shields_.add(*confinement.shield).context("-bshield");
  }
  int service_fd() const override { return services_.fd(); }
  void follow_services() override;
  Origin origin_of(const ProcessId& process) override;
  Result<> detach(GrantNumber grant, const Origin& origin) override;
  Result<> evict(GrantNumber grant, const Eviction& eviction) override;
  void remove(GrantNumber grant) override;

  void recover(const Confinement& confinement, std::span<const ProcessId> processes) override;
  std::vector<FoundCgroup> find_cgroups() override;

 private:
  const Hierarchy& hierarchy() const { return root_->hierarchy(); }
  WatchList& members_of(const JobCgroup& cgroup) {
    return tracker_.cgroup_watch(cgroup.grant()).members();
  }
  bool has_processes(const JobCgroup& cgroup) {
    return tracker_.cgroup_watch(cgroup.grant()).has_processes();
  }

  // `from` is the cgroup that the process is in.
  Result<Attached> attach_by_moving(Attachment& attachment, const std::string& from);
  Result<Attached> attach_in_place(Attachment& attachment, const std::string& from);
  Result<Attached> attach_service_on_v1(Attachment& attachment, const std::string& from);
  Result<Attached> attach_inside(Attachment& attachment, JobCgroup& cgroup);
  Result<Attached> attach_by_mask(Attachment& attachment, std::string_view why);
  Result<Attached> attach_after_failure(Attachment& attachment, const Error& failure);

  Result<JobCgroup*> create_cgroup(const Confinement& confinement, const CarriedLimits& limits);
  Result<> check_no_gain(pid_t pid, const std::string& from, const Attachment& attachment) const;
  Result<> check_shield_can_move(const Confinement& confinement,
                                 const std::string& directory) const;
  Result<CarriedLimits> may_move(const std::string& from, const AttachOptions& options);
  Result<> may_move_under(const CarriedLimits& limits, const std::string& from,
                          const AttachOptions& options);
  Result<CarriedLimits> may_move_all(const Attachment& attachment, const std::string& from);
  Result<> move_all(Attachment& attachment, const JobCgroup& cgroup);
  Result<> carry_mems_limit(const std::string& from, const JobCgroup& cgroup);
  bool confines_in_place(const std::string& from, const AttachOptions& options);
  Result<std::string> cgroup_to_confine(pid_t pid, const std::string& from,
                                        const AttachOptions& options) const;
  Result<> hand_over(const JobCgroup& cgroup, const Confinement& heir);
  void recover_service_on_v1(const Confinement& confinement);

  KernelTracker& tracker_;
  std::unique_ptr<CgroupRoot> root_;
  AffinityController masks_;
  CgroupTable cgroups_;
  Shields shields_;
  ServiceWatch services_;
  bool strict_;
};

}  // namespace bindd
