// Slurm's plugin interface, as C++ wants it.
#pragma once

// spank.h declares the callbacks outside its own extern "C".
extern "C" {
#include <slurm/spank.h>
}

#include <string>
#include <string_view>

#include "agent/base/environment.h"
#include "agent/base/text.h"
#include "agent/model/cpu_set.h"

namespace bindd::slurm {

// An item that the context does not have reads as zero.
template <typename Value>
Value item(spank_t spank, spank_item_t name) {
  Value value{};
  return spank_get_item(spank, name, &value) == ESPANK_SUCCESS ? value : Value{};
}

// The abstract cores that Slurm counted on this node: S_JOB_ALLOC_CORES or S_STEP_ALLOC_CORES.
inline CpuSet counted_cores(spank_t spank, spank_item_t name) {
  const char* list = item<char*>(spank, name);
  const Result<CpuSet> cores = CpuSet::parse(list == nullptr ? "" : list);
  return cores ? *cores : CpuSet();
}

// A variable of the step's environment, which its user controls; empty if unset.
inline std::string step_variable(spank_t spank, std::string_view name) {
  for (char** entry = item<char**>(spank, S_JOB_ENV); entry != nullptr && *entry != nullptr;
       ++entry) {
    const std::string_view text = *entry;
    if (text.starts_with(name) && text.substr(name.size()).starts_with('=')) {
      return std::string(text.substr(name.size() + 1));
    }
  }
  return "";
}

// Writes to the terminal of sbatch, salloc or srun. On a node, it writes to slurmd's log.
inline void log_error(std::string_view message) {
  slurm_error("bindd: %s", printable(message).c_str());
}

inline void log_failure(const Result<>& outcome) {
  if (!outcome) log_error(outcome.error().message);
}

// "node1: MESSAGE", for the job's user.
inline std::string on_this_node(std::string_view message) {
  return printable(fmt::format("{}: {}", environment("SLURMD_NODENAME"), message));
}

}  // namespace bindd::slurm
