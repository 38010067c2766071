// Slurm's plugin interface, as C++ wants it.
#pragma once

// spank.h declares the callbacks outside its own extern "C".
extern "C" {
#include <slurm/spank.h>
}

#include <cstdlib>
#include <string>
#include <string_view>

#include "agent/base/text.h"

namespace bindd::slurm {

// An item that the context does not have reads as zero.
template <typename Value>
Value item(spank_t spank, spank_item_t name) {
  Value value{};
  return spank_get_item(spank, name, &value) == ESPANK_SUCCESS ? value : Value{};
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

// A variable of this process's environment; empty if unset.
inline std::string own_variable(const std::string& name) {
  const char* value = getenv(name.c_str());
  return value == nullptr ? "" : value;
}

// Goes to the terminal of sbatch, salloc or srun, and on a node to slurmd's log.
inline void log_error(std::string_view message) {
  slurm_error("bindd: %s", printable(message).c_str());
}

}  // namespace bindd::slurm
