#include "agent/client/enter_grant.h"

#include <cstdlib>

#include "agent/base/environment.h"
#include "agent/client/job_environment.h"
#include "agent/client/memory_policy.h"

namespace bindd {

// A described host has no memory to choose.
Result<> adopt_memory_policy(const Grant& grant) {
  const bool enforced = grant.enforcement != Enforcement::kNone;
  if (!enforced && grant.instance == Instance::kSet) return Done{};
  const Result<> set =
      set_own_memory_policy(grant.memory_policy, grant.memory_nodes.value_or(CpuSet()));
  return enforced ? set : Done{};
}

void adopt_environment(const Grant& grant, std::optional<int> slot) {
  for (const char* name : kOccasionalVariables) unsetenv(name);
  for (const auto& [name, value] : job_environment(grant, slot)) {
    setenv(name.c_str(), value.c_str(), /*replace=*/1);
  }
  for (const auto& [name, value] : launcher_defaults(grant)) {
    setenv(name.c_str(), value.c_str(), /*replace=*/0);
  }
  // In a Slurm job MPICH would start its ranks through srun, as a step outside this binding.
  if (environment("SLURM_JOB_NUM_NODES") == "1") {
    setenv("HYDRA_LAUNCHER", "fork", /*replace=*/0);
  }
}

}  // namespace bindd
