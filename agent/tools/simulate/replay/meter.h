// Measures a cluster over virtual time: how full it is, how much is awake, and how jobs are placed.
#pragma once

#include <array>
#include <compare>
#include <vector>

#include "agent/base/time_text.h"
#include "agent/placement/occupancy.h"

namespace bindd {

struct Outcome;

// How well a job lies on a host, by the measures of the Slurm select plugin. Lower is better.
struct Rank {
  int excess_caches = 0;
  int excess_sockets = 0;
  int left_in_caches = 0;
  int left_on_host = 0;

  bool is_split() const { return excess_caches > 0 || excess_sockets > 0; }
  auto operator<=>(const Rank&) const = default;
};

// One way to divide each host, such as into its sockets.
class Domains {
 public:
  // The CPUs that lie in none of `sets` make one more domain.
  Domains(const Occupancy& idle, std::vector<CpuSet> sets, int hosts);

  // How many more domains `cpus` touch than that number of threads needs on an idle host.
  int excess(const CpuSet& cpus, CoreKind kind) const;
  // How many of `others` lie in the domains that `cpus` touch.
  int count_beside(const CpuSet& cpus, const CpuSet& others) const;
  void add_jobs(int host, const CpuSet& cpus, int change);
  int64_t in_cluster() const { return std::ssize(jobs_); }
  // The domains that have a job.
  int64_t awake() const { return awake_; }

 private:
  CpuSet touched_by(const CpuSet& cpus) const;

  size_t on_host_ = 0;
  std::vector<int> domain_of_cpu_;
  // For each kind of core, how many threads the largest 1, 2, ... domains hold.
  std::array<std::vector<int>, 2> threads_in_largest_;
  std::vector<int> jobs_;  // in each domain of each host
  int64_t awake_ = 0;
};

class Meter {
 public:
  Meter(const Occupancy& idle, int hosts);

  // For a job that takes `cpus` on a host, and leaves the CPUs `left` free there.
  Rank rank(const CpuSet& cpus, CoreKind kind, const CpuSet& left = {}) const;
  void let_pass(Milliseconds time);
  // `change` is 1 when a job takes these CPUs, and -1 when it leaves them.
  void add_jobs(int host, const CpuSet& cpus, int change);
  // Fills in the outcome's span, utilisation, sockets and dies.
  void report(Outcome& outcome) const;

 private:
  Domains caches_;
  Domains sockets_;
  Domains dies_;
  int64_t all_threads_;
  int64_t held_threads_ = 0;
  Milliseconds span_ = 0;
  // Each count, integrated over the span.
  double thread_time_ = 0;
  double socket_time_ = 0;
  double die_time_ = 0;
};

}  // namespace bindd
