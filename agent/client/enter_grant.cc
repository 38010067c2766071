#include "agent/client/enter_grant.h"

#include <cstdlib>

#include "agent/base/environment.h"
#include "agent/base/text.h"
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

void adopt_environment(const Grant& grant, std::optional<int> slot, GpusShown shown) {
  const GpuVariables gpus = gpu_variables(grant, slot, GpuSurroundings::of_this_process(), shown);
  for (const std::string& name : gpus.unset) unsetenv(name.c_str());
  for (const auto& [name, value] : gpus.set) setenv(name.c_str(), value.c_str(), /*replace=*/1);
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

void adopt_openmp_settings(const Grant& grant, std::optional<int> slot, bool wants_places) {
  if (!grant.is_bound()) return;
  Variables settings = {{"OMP_NUM_THREADS", fmt::to_string(count_cores(grant, slot))}};
  const std::string binds = to_lower(trim(environment("OMP_PROC_BIND")));
  // Places that an outer call set are for other cores.
  if (wants_places || (!binds.empty() && binds != "false") || !environment("OMP_PLACES").empty())
    settings.emplace_back("OMP_PLACES", omp_places(grant, slot));
  for (const auto& [name, value] : settings) {
    // The copy tells a nested call that the setting is not the user's own.
    const std::string copy = "BINDD_" + name;
    const std::string_view present = environment(name.c_str());
    if (!present.empty() && present != environment(copy.c_str())) continue;
    setenv(name.c_str(), value.c_str(), /*replace=*/1);
    setenv(copy.c_str(), value.c_str(), /*replace=*/1);
  }
}

}  // namespace bindd
