// Tells the agent which GPUs a caller sees, since the agent cannot look for itself.
#pragma once

#include <unistd.h>

#include <cstdlib>
#include <functional>

#include "agent/cli/invocation.h"
#include "agent/client/gpu_environment.h"

namespace bindd::cli {

// `host` is an Agent or a HostQuery. It is called only if the request or a variable names GPUs.
template <typename Call>
Result<GpusInSight> add_callers_gpus(Call& call, auto& host, const Invocation& invocation) {
  const GpuSurroundings surroundings = GpuSurroundings::of_this_process();
  if (call.request->gpus == 0 && !surroundings.has_visibility_variable()) return GpusInSight{};
  BINDD_ASSIGN(const HostDescription description, host.call(TopologyCall{.devices_only = true}));
  GpusInSight sight = gpus_in_sight(description.devices, surroundings);
  GpuSet shown;
  for (const int gpu : sight.visible.value_or(std::vector<int>())) {
    call.visible_gpus += fmt::format("{}gpu:{}", shown.empty() ? "" : ",", gpu);
    shown.insert(gpu);
  }
  // A hook or a tool that asks on behalf of another process does not see that process's devices.
  if constexpr (requires { call.run; }) {
    if (call.run || call.pid == getppid()) call.allowed_gpus = sight.reachable;
  }
  // A user's agent may have just a batch job's cores, which belong with that job's GPUs alone.
  if (sight.visible && (invocation.user || shown.empty())) call.allowed_gpus = shown;
  return sight;
}

// Checks the call, connects, and makes the call with the caller's GPUs. `complete` may change the
// call once those are known.
inline Result<Grant> acquire(
    AcquireCall call, const Invocation& invocation,
    const std::function<void(AcquireCall&, const GpusInSight&)>& complete = {}) {
  BINDD_TRY(call.check());
  BINDD_ASSIGN(Agent agent, invocation.connect());
  BINDD_ASSIGN(const GpusInSight sight, add_callers_gpus(call, agent, invocation));
  if (complete) complete(call, sight);
  // The command that this process execs could not work out where a user's agent listens.
  if (invocation.user) setenv("BINDD_SOCKET", agent.socket().c_str(), /*replace=*/1);
  if (call.wait) explain_waiting(agent);
  Result<Grant> grant = agent.call(call);
  if (grant) grant->inherited_gpus = sight.visible;
  return grant;
}

}  // namespace bindd::cli
