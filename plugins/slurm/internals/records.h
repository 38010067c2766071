// What both plugins in slurmctld read from its records of jobs and nodes.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>

#include "plugins/slurm/controller/node_kind.h"
// Slurm's header must come after bindd's headers.
#include "plugins/slurm/internals/slurmctld.h"

namespace bindd::slurm {

// Slurm marks a number that was not given with one of its type's two largest values.
template <typename Number>
std::optional<int> given(Number number) {
  if (number == 0 || number >= static_cast<Number>(-2)) return std::nullopt;
  return static_cast<int>(std::min<uint64_t>(number, 1 << 24));
}

inline Geometry geometry_of(const node_record_t& node) {
  Geometry geometry{node.tot_sockets, node.tot_cores, node.threads, node.cpus};
  for (int core = 0; node.node_spec_bitmap && core < bit_size(node.node_spec_bitmap); ++core) {
    if (!bit_test(node.node_spec_bitmap, core)) geometry.specialised.insert(core);
  }
  return geometry;
}

}  // namespace bindd::slurm
