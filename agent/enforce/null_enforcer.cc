#include "agent/enforce/null_enforcer.h"

namespace bindd {
namespace {

class NullEnforcer final : public Enforcer {
 public:
  Enforcement strongest() const override { return Enforcement::kNone; }

  Result<ProcessId> identify(pid_t pid) override { return ProcessId{pid, 0}; }
  std::optional<CpuSet> cpuset_of(const ProcessId&) override { return std::nullopt; }
  std::optional<GrantNumber> grant_of(const ProcessId&) override { return std::nullopt; }

  Result<Attached> attach(const Confinement&, const ProcessId&, const AttachOptions&) override {
    return Attached{};
  }
  Result<> update(const Confinement&) override { return Done{}; }
  Result<> evict(GrantNumber, const Refuge&) override { return Done{}; }
  void forget(GrantNumber) override {}

  Result<> watch_anchor(GrantNumber, const Anchor&) override { return Done{}; }
  bool anchor_gone(GrantNumber) override { return false; }
  bool has_processes(GrantNumber) override { return false; }

  int event_fd() const override { return -1; }
  std::vector<GrantNumber> take_events() override { return {}; }

  Foothold foothold(GrantNumber) const override { return {}; }
  void restore(const Confinement&, const Foothold&) override {}
  std::vector<FoundCgroup> find_cgroups() override { return {}; }
};

}  // namespace

std::unique_ptr<Enforcer> make_null_enforcer() { return std::make_unique<NullEnforcer>(); }

}  // namespace bindd
