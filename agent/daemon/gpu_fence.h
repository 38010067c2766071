// With `gpu_fence` on, only root and a GPU's holder can open that GPU. The fence is one BPF program
// on the root cgroup, which is written anew whenever the holders change. It stays up while the
// agent restarts or is dead. It comes down when the agent is stopped, as no grant is possible then.
#pragma once

#include <optional>
#include <string>

#include "agent/enforce/hierarchy.h"
#include "agent/service/service.h"
#include "cgroup/device_program.h"

namespace bindd {

class GpuFence : private Subscriber {
 public:
  // Puts the fence up, or takes down what an earlier agent with this state directory left.
  GpuFence(Service& service, const std::string& state_dir);

  // Call this as the agent ends.
  void take_down_unless_restarting();

 private:
  void on_binding(const Event& event, const Binding& binding) override;
  void on_site() override { update(); }

  void update();
  Result<> put_up(const GpuSet& fenced);
  Result<> take_down();

  Service& service_;
  Result<Hierarchy> hierarchy_;
  std::string name_;
  std::optional<DeviceRules> in_force_;
};

}  // namespace bindd
