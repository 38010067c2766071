// What a process does for itself before it becomes a job. The agent sets its CPUs.
#pragma once

#include <optional>

#include "agent/api/answers.h"
#include "agent/client/gpu_environment.h"

namespace bindd {

// Only a thread itself can choose its memory policy. Its children and exec keep it.
Result<> adopt_memory_policy(const Grant& grant);
// The job's variables, and what keeps MPI launchers inside the grant.
void adopt_environment(const Grant& grant, std::optional<int> slot,
                       GpusShown shown = GpusShown::kOwn);
// A thread for each core, unless the user has chosen. The grant must have `cores`. Places bind a
// program's first thread, and so its child processes, to one core: they are set only on request.
void adopt_openmp_settings(const Grant& grant, std::optional<int> slot, bool wants_places);

}  // namespace bindd
