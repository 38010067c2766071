// The two verbs that put a process into a container. Each gives the exit code, unless the process
// becomes the runtime.
#pragma once

#include "agent/base/result.h"
#include "agent/config/config.h"
#include "agent/oci/runtime.h"
#include "agent/oci/runtime_call.h"

namespace bindd::oci {

// The binding is anchored to the wrapper while the runtime makes the container, and then to the
// container's first process, which runs nothing of its user's until `start`. So the binding always
// has an anchor, and cannot leak whichever process is killed.
Result<int> create(const RuntimeCall& call, const Runtime& runtime, const Config& site);
// The engine describes the new process afresh, without the job's variables.
Result<int> exec(const RuntimeCall& call, const Runtime& runtime, const Config& site);

}  // namespace bindd::oci
