// What a process does for itself before it becomes a job. The agent sets its CPUs.
#pragma once

#include <optional>

#include "agent/api/answers.h"
#include "agent/client/gpu_environment.h"

namespace bindd {

// Only a thread itself can set its memory policy. The policy survives fork and exec.
Result<> adopt_memory_policy(const Grant& grant);
// Sets the job's variables, and the variables that keep MPI launchers inside the grant.
void adopt_environment(const Grant& grant, std::optional<int> slot,
                       GpusShown shown = GpusShown::kOwn);
// Asks OpenMP for a thread on each core, unless the user has chosen. The grant must have `cores`.
// Places are set only on request, as they bind the first thread and its children to one core.
void adopt_openmp_settings(const Grant& grant, std::optional<int> slot, bool wants_places);

}  // namespace bindd
