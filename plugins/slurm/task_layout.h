// Follows Slurm's own options for laying out tasks inside a grant: --cpu-bind, --hint,
// --threads-per-core and the socket level of --distribution. An option that cannot be followed
// gives a note.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "agent/api/answers.h"
#include "agent/model/cpu_set.h"

namespace bindd::slurm {

struct LayoutOptions {
  enum class Bind { kUnset, kNone, kThreads, kCores, kSockets, kNumaNodes, kListed, kOther };

  // Reads the variables that srun sets: SLURM_CPU_BIND, SLURM_THREADS_PER_CORE, SLURM_DISTRIBUTION.
  static LayoutOptions parse(std::string_view cpu_bind, std::string_view threads_per_core,
                             std::string_view distribution);

  // A step that names its CPUs has no use for slots.
  bool names_its_cpus() const { return bind == Bind::kNone || bind >= Bind::kListed; }
  bool wants_whole_cores() const { return bind == Bind::kCores || threads_per_core > 0; }

  Bind bind = Bind::kUnset;
  std::string bind_word;
  std::vector<CpuSet> listed;
  bool verbose = false;
  int threads_per_core = 0;  // 0 for all threads
  int cpus_per_task = 1;
  bool cyclic = false;  // over sockets
  std::string unfollowed_distribution;
};

struct TaskPlace {
  std::optional<int> slot;
  CpuSet cpus;
};

struct TaskLayout {
  std::vector<TaskPlace> tasks;
  std::vector<std::string> notes;
};

// Without `slots`, the tasks share `whole`.
TaskLayout lay_out_tasks(const LayoutOptions& options, const HostDescription& host,
                         const CpuSet& whole, std::span<const CpuSet> slots, int tasks);

}  // namespace bindd::slurm
