// How close a host's GPUs are to each other. The GPUs form a tree of groups: by socket, NUMA node
// or cache, then by PCI bridge, and then by card, for the partitions of one card.
#pragma once

#include <vector>

#include "agent/model/topology.h"

namespace bindd {

class GpuGroups {
 public:
  explicit GpuGroups(const Topology& topology);

  // Orders `gpus` so that the GPUs of each group stand together.
  std::vector<int> in_order(const GpuSet& gpus) const;
  // For each group that has `count` GPUs of `free`, the `count` that lie closest together.
  std::vector<GpuSet> close_sets(const GpuSet& free, int count) const;
  // Both functions append a number for each level, outermost first. The first counts the groups
  // that `gpus` touches, and the second counts the GPUs of `free` in those groups.
  void count_touched(const GpuSet& gpus, std::vector<int>& counts) const;
  void count_free_beside(const GpuSet& gpus, const GpuSet& free, std::vector<int>& counts) const;

 private:
  GpuSet closest(GpuSet gpus, int count) const;

  // The groups of each level, outermost first. Siblings come in the order of their first GPUs.
  std::vector<std::vector<GpuSet>> levels_;
};

}  // namespace bindd
