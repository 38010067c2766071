// How a grant is tied to the running system: plain data that survives in the journal.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "agent/model/enforcement.h"
#include "agent/model/process_id.h"

namespace bindd {

struct Foothold {
  std::string cgroup;                // the cpuset's directory, if there is one
  bool in_place = false;             // the cgroup is somebody else's
  CpuSet original_cpus;              // what it had before, if so
  std::vector<ProcessId> processes;  // those being watched

  bool operator==(const Foothold&) const = default;
};

}  // namespace bindd
