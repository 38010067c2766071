// What a call must say of the GPUs that its caller sees, since the agent cannot look.
#pragma once

#include <cstdlib>

#include "agent/cli/invocation.h"
#include "agent/cli/surprises.h"
#include "agent/client/gpu_environment.h"

namespace bindd::cli {

// `host` is an Agent or a HostQuery. It is asked only where GPUs are in question.
template <typename Call>
Result<> add_callers_gpus(Call& call, auto& host, const Invocation& invocation) {
  const GpuSurroundings surroundings = GpuSurroundings::of_this_process();
  if (call.request->gpus == 0 && !surroundings.has_visibility_variable()) return Done{};
  BINDD_ASSIGN(const HostDescription description, host.call(TopologyCall{.devices_only = true}));
  const auto [reachable, visible] = gpus_in_sight(description.devices, surroundings);
  GpuSet shown;
  for (const int gpu : visible.value_or(std::vector<int>())) {
    call.visible_gpus += fmt::format("{}gpu:{}", shown.empty() ? "" : ",", gpu);
    shown.insert(gpu);
  }
  // A hook or a tool that asks for another process has not that one's devices.
  if constexpr (requires { call.run; }) {
    if (call.run && std::ranges::any_of(description.devices, [](const DeviceInfo& device) {
          return device.gpu.has_value();
        }))
      call.allowed_gpus = reachable;
  }
  if (visible && invocation.user) call.allowed_gpus = shown;
  return Done{};
}

// Checks the call, connects, and makes it with the caller's GPUs.
inline Result<Grant> acquire(AcquireCall call, const Invocation& invocation) {
  BINDD_TRY(call.check());
  BINDD_ASSIGN(Agent agent, invocation.connect());
  BINDD_TRY(add_callers_gpus(call, agent, invocation));
  // A program that this process becomes could not work out where a user's agent listens.
  if (invocation.user) setenv("BINDD_SOCKET", agent.socket().c_str(), /*replace=*/1);
  Result<Grant> grant = agent.call(call);
  if (grant && call.run && call.request->gpus != 0 && call.slot.value_or(0) == 0)
    warn_of_unseen_gpus(*grant, call.visible_gpus);
  return grant;
}

}  // namespace bindd::cli
