// The processes that use a GPU without a grant, for status and audit.
#pragma once

#include <string>

#include "agent/api/answers.h"
#include "agent/cli/invocation.h"

namespace bindd::cli {

// Asks the agent, if its host has GPUs. If the driver does not answer, the status gets a warning.
void fetch_gpu_strangers(const Invocation& invocation, HostStatus& status);

// "process 4242 (python3, of alice) uses gpu:1, which job 7 holds"
std::string stranger_text(const GpuStranger& stranger, const HostStatus& status);

}  // namespace bindd::cli
