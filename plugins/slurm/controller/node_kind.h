// What identical nodes have in common: a host to place on, and Slurm's numbers for its cores.
#pragma once

#include <vector>

#include "agent/base/result.h"
#include "agent/model/cpu_set.h"
#include "agent/placement/occupancy.h"
#include "agent/placement/sizing.h"

namespace bindd::slurm {

// Cores by Slurm's abstract numbers, which are the bits of its core bitmaps.
using CoreSet = CpuSet;

// A node as the controller's record has it.
struct Geometry {
  int sockets = 0;      // tot_sockets
  int cores = 0;        // tot_cores
  int threads = 0;      // in each core
  int cpus = 0;         // equals `cores` where slurm.conf counts no threads
  CoreSet specialised;  // by CoreSpecCount or CpuSpecList

  bool operator==(const Geometry&) const = default;
};

class NodeKind {
 public:
  // Fails, with the difference in words, if slurmd would not give this host such a geometry.
  static Result<NodeKind> create(const Occupancy& host, const Geometry& geometry);

  // The node without jobs. Copy it, and hold the CPUs of the cores that are in use. Efficiency
  // cores that Slurm hides are withheld. Specialised cores are held unless the agent withholds them
  // too, because the node's agent will find them outside every job's CPUs.
  const Occupancy& idle() const { return idle_; }
  // The idle node for sizing, counted in Slurm's cores.
  const IdleHost& summary() const { return summary_; }
  const Geometry& geometry() const { return geometry_; }
  // Where slurm.conf gives a node only CPUs=, Slurm takes each thread for a core.
  bool cores_are_threads() const { return cores_are_threads_; }

  const CpuSet& cpus_of(int core) const { return cpus_[core]; }
  CpuSet cpus_of(const CoreSet& cores) const;
  // The cores that `cpus` touches.
  CoreSet cores_of(const CpuSet& cpus) const;

 private:
  NodeKind(const Occupancy& host, Geometry geometry, std::vector<CpuSet> cpus,
           bool cores_are_threads);

  Occupancy idle_;
  IdleHost summary_;
  Geometry geometry_;
  std::vector<CpuSet> cpus_;  // by core
  std::vector<int> cores_;    // by position in the topology; -1 for a thread that Slurm hides
  bool cores_are_threads_;
};

}  // namespace bindd::slurm
