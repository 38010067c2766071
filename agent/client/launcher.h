// Which rank of which parallel launch this process is, by the variables of its launcher.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>

#include "agent/base/result.h"
#include "agent/model/cpu_set.h"

namespace bindd {

struct Launch {
  int rank = 0;  // `rank` and `ranks` count only the ranks on this host.
  int ranks = 1;
  std::string id;                 // the same for these ranks, and different for every other launch
  std::optional<pid_t> launcher;  // the process that starts the ranks, unless a container hides it
  CpuSet cpus;              // the ranks' CPUs before the launcher bound them; empty if unknown
  bool is_pytorch = false;  // torchrun or DeepSpeed, whose programs use one GPU each
  bool picks_gpu_by_rank = false;  // the program selects device LOCAL_RANK
  int step_gpus = 0;               // under srun: how many GPUs these ranks have together
};

// Returns nothing outside a launcher. Where launchers nest, the innermost launcher counts. `ranks`
// is the user's count of ranks, for a launcher that gives no count.
Result<std::optional<Launch>> find_launch(std::optional<int> ranks);

// The affinity mask of the calling thread.
CpuSet own_mask();
void set_own_mask(const CpuSet& cpus);

}  // namespace bindd
