// Confines processes by affinity masks alone. Masks need no privilege, but a process can undo them.
// The cgroup controller also uses this class, for the processes that it may not move.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <utility>

#include "agent/enforce/attachment.h"
#include "agent/enforce/hierarchy.h"
#include "agent/enforce/kernel_tracker.h"

namespace bindd {

class AffinityController final : public CpuController {
 public:
  struct Options {
    bool binds = true;                 // If false, processes are only watched.
    std::optional<Hierarchy> cpusets;  // This controller never writes to a cpuset.
    std::string warning;               // given with every attachment that asked for a cgroup
  };

  AffinityController(KernelTracker& tracker, Options options)
      : tracker_(tracker), options_(std::move(options)) {}

  Enforcement strongest() const override {
    return options_.binds ? Enforcement::kAffinity : Enforcement::kNone;
  }
  std::optional<CpuSet> cpuset_of(const ProcessId& process) override {
    return limit_of(process.pid);
  }
  CgroupRecord cgroup_of(GrantNumber) const override { return {}; }
  std::optional<CgroupRecord> cgroup_to_take(GrantNumber, const ProcessId&,
                                             const AttachOptions&) override {
    return std::nullopt;
  }

  Result<Attached> attach(const Confinement& confinement, const ProcessId& process,
                          const AttachOptions& options) override;
  Result<Attached> attach(Attachment& attachment);
  Result<> apply(const Confinement& confinement) override;
  Origin origin_of(const ProcessId& process) override;
  Result<> detach(GrantNumber grant, const Origin& origin) override;
  Result<> evict(GrantNumber grant, const Eviction& eviction) override;
  void remove(GrantNumber grant) override { usable_.erase(grant); }

  void recover(const Confinement& confinement, std::span<const ProcessId> processes) override;
  std::vector<FoundCgroup> find_cgroups() override { return {}; }

  // Fails if an unprivileged caller's process would gain CPUs outside its cpuset.
  Result<> check_no_gain(pid_t pid, const CpuSet& cpus, const AttachOptions& options) const;

 private:
  std::optional<CpuSet> limit_of(pid_t pid) const;

  KernelTracker& tracker_;
  Options options_;
  // For each grant that has masks, the CPUs that were usable when the masks were last set.
  std::map<GrantNumber, CpuSet> usable_;
};

}  // namespace bindd
