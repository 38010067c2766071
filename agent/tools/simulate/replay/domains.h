// One way to divide a host, into its sockets say, for measuring how much of it a job touches.
#pragma once

#include <array>
#include <string_view>
#include <vector>

#include "agent/model/cpu_set.h"
#include "agent/model/request.h"
#include "agent/placement/occupancy.h"

namespace bindd {

class Domains {
 public:
  // By the first of `letters` that the host has, else as a whole.
  static Domains by_letter(const Occupancy& idle, std::string_view letters);
  static Domains cores(const Occupancy& idle);
  // Where hwloc names no dies, each L3 cache stands for one.
  static Domains dies(const Occupancy& idle);

  int count() const { return count_; }
  // The domains that `cpus` touch, numbered from 0.
  CpuSet touched_by(const CpuSet& cpus) const;
  // The fewest domains of an idle host that hold this many threads.
  int fewest_for(int threads, CoreKind kind) const;

 private:
  Domains(const Occupancy& idle, std::vector<CpuSet> sets);

  int count_ = 0;
  std::vector<int> domain_of_cpu_;
  // For each kind of core, how many threads the largest 1, 2, ... domains hold.
  std::array<std::vector<int>, 2> threads_in_largest_;
};

}  // namespace bindd
