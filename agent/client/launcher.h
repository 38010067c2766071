// Which rank of which parallel launch this process is, by the variables of its launcher.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>

#include "agent/base/result.h"
#include "agent/model/cpu_set.h"

namespace bindd {

struct Launch {
  int rank = 0;  // both on this host
  int ranks = 1;
  std::string id;                  // the same for these ranks, and for no others
  std::optional<pid_t> launcher;   // the process that starts them, unless a container hides it
  CpuSet cpus;                     // what they had before the launcher bound each; empty if unknown
  bool is_pytorch = false;         // torchrun or DeepSpeed, whose programs use one GPU each
  bool picks_gpu_by_rank = false;  // the program selects device LOCAL_RANK
  int step_gpus = 0;               // under srun: how many GPUs these ranks have together
};

// Nothing outside a launcher. Where launchers nest, the innermost counts. `ranks` is the user's
// count, for a launcher that gives none.
Result<std::optional<Launch>> find_launch(std::optional<int> ranks);

// The calling thread's.
CpuSet own_mask();
void set_own_mask(const CpuSet& cpus);

}  // namespace bindd
