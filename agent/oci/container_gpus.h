// How a grant's GPUs reach a container. A container whose grant holds GPUs has exactly those, so
// its variables count only those. Any other bound container keeps the GPUs that its engine gave it,
// except those that other jobs hold. NVIDIA's toolkit adds the devices that NVIDIA_VISIBLE_DEVICES
// names, together with the driver's libraries. Other vendors' GPUs need only their device nodes.
#pragma once

#include "agent/api/answers.h"
#include "agent/gpus/runtime.h"
#include "agent/oci/json_edit.h"

namespace bindd::oci {

GpuVariables container_gpu_variables(const Grant& grant, const GpuSurroundings& container);
void write_gpu_nodes(const Grant& grant, JsonDocument& config);

}  // namespace bindd::oci
