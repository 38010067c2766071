// Measures a cluster as virtual time passes: how full it is, how much is awake, how jobs lie.
#pragma once

#include <vector>

#include "agent/tools/simulate/replay/domains.h"
#include "agent/tools/simulate/replay/simulation.h"

namespace bindd {

// How a job lies on its hosts.
struct Fit {
  int cores = 0;
  bool split_l3 = false;
  bool crossed_sockets = false;
};

class Meter {
 public:
  Meter(const Occupancy& idle, int hosts);

  void let_pass(Milliseconds time);
  // Both for one piece of a job. hold() adds what it finds to `fit`.
  void hold(int host, const CpuSet& cpus, CoreKind kind, Fit& fit);
  void release(int host, const CpuSet& cpus);
  // The span, the utilisation, and the sockets and dies.
  void report(Outcome& outcome) const;

 private:
  // How many domains of the cluster have a job.
  struct Awake {
    Awake(Domains division, int hosts);
    void add(int host, const CpuSet& touched, int change);

    Domains domains;
    std::vector<int> jobs;  // in each domain of each host
    int64_t now = 0;
    double integral = 0;
  };

  Domains cores_;
  Domains caches_;
  Awake sockets_;
  Awake dies_;
  int64_t all_threads_;
  int64_t held_threads_ = 0;
  double held_integral_ = 0;
  Milliseconds span_ = 0;
};

}  // namespace bindd
