// For hosts that exist only on paper: these touch no kernel state, and no grant has a process.
#pragma once

#include "agent/enforce/controller.h"
#include "agent/enforce/process_tracker.h"

namespace bindd {

class OfflineTracker final : public ProcessTracker {
 public:
  Result<ProcessId> identify(pid_t pid) override { return ProcessId{pid, 0}; }
  std::optional<GrantNumber> grant_of(const ProcessId&) override { return std::nullopt; }
  std::vector<ProcessId> watched(GrantNumber) const override { return {}; }
  Result<> watch_anchor(GrantNumber, const Anchor&) override { return Done{}; }
  bool anchor_gone(GrantNumber) override { return false; }
  bool has_processes(GrantNumber) override { return false; }
  void forget(GrantNumber) override {}
  int event_fd() const override { return -1; }
  std::vector<GrantNumber> take_events() override { return {}; }
};

class OfflineController final : public Controller {
 public:
  Enforcement strongest() const override { return Enforcement::kNone; }
  std::optional<CpuSet> cpuset_of(const ProcessId&) override { return std::nullopt; }
  CgroupRecord cgroup_of(GrantNumber) const override { return {}; }
  std::optional<CgroupRecord> cgroup_to_take(GrantNumber, const ProcessId&,
                                             const AttachOptions&) override {
    return std::nullopt;
  }
  Result<Attached> attach(const Confinement&, const ProcessId&, const AttachOptions&) override {
    return Attached{};
  }
  Result<> apply(const Confinement&) override { return Done{}; }
  Result<> evict(GrantNumber, const Eviction&) override { return Done{}; }
  void remove(GrantNumber) override {}
  void recover(const Confinement&, const CgroupRecord&, std::span<const ProcessId>) override {}
  std::vector<FoundCgroup> find_cgroups() override { return {}; }
};

}  // namespace bindd
