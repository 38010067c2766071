// How close a host's GPUs are to each other. They form a tree: those local to one socket, NUMA node
// or cache, then those below one PCI bridge, then the partitions of one card.
#pragma once

#include <vector>

#include "agent/model/topology.h"

namespace bindd {

class GpuGroups {
 public:
  explicit GpuGroups(const Topology& topology);

  // So that each group's GPUs stand together.
  std::vector<int> in_order(const GpuSet& gpus) const;
  // Sets of `count` of `free`: for each group that has so many, those that lie closest in it.
  std::vector<GpuSet> close_sets(const GpuSet& free, int count) const;
  // These two append a number for each level, outermost first: the groups that `gpus` touches, and
  // the GPUs of `free` that those groups have.
  void count_touched(const GpuSet& gpus, std::vector<int>& counts) const;
  void count_free_beside(const GpuSet& gpus, const GpuSet& free, std::vector<int>& counts) const;

 private:
  GpuSet closest(GpuSet gpus, int count) const;

  // Outermost first, down to single GPUs. Siblings come in the order of their first GPUs.
  std::vector<std::vector<GpuSet>> levels_;
};

}  // namespace bindd
