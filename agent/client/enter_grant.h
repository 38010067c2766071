// What a process does for itself before it becomes a job. The agent sets its CPUs.
#pragma once

#include <optional>

#include "agent/api/answers.h"

namespace bindd {

// Only a thread itself can choose its memory policy. Its children and exec keep it.
Result<> adopt_memory_policy(const Grant& grant);
// The job's variables, and what keeps MPI launchers inside the grant.
void adopt_environment(const Grant& grant, std::optional<int> slot);

}  // namespace bindd
