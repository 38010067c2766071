// Placement: a pure function from a host's occupancy and a request to CPUs or a refusal.
//
//   const Decision decision = place(occupancy, request);
//   if (decision.granted()) occupancy.hold(decision.cpus);
#pragma once

#include <span>
#include <string>
#include <vector>

#include "agent/model/cpu_set.h"
#include "agent/model/request.h"
#include "agent/placement/occupancy.h"

namespace bindd {

struct Scope {
  // The parent binding's CPUs. All other CPUs are busy, even when `never` is judged.
  const CpuSet* pool = nullptr;
  // These CPUs are busy for this request alone, as if a job held them.
  const CpuSet* also_busy = nullptr;
  // The GPUs that the request may draw from (null for all), and the GPUs that other jobs hold.
  const GpuSet* gpu_pool = nullptr;
  const GpuSet* gpus_held = nullptr;
  // The GPUs that share the pool's cores, if the caller has narrowed gpu_pool.
  const GpuSet* gpu_sharers = nullptr;
  // The job has GPUs by other means than -bgpus, so it may use the cores that are kept for GPUs.
  bool has_gpus = false;
  // The GPUs on which a process computes without a grant. They are granted last.
  const GpuSet* gpus_in_use = nullptr;
};

struct Decision {
  enum class Outcome { kGranted, kBusy, kNever };
  enum class Stage { kCounters, kFilter, kWindow, kScan };

  Outcome outcome = Outcome::kGranted;
  Stage refused_at = Stage::kScan;
  CpuSet cpus;
  std::vector<CpuSet> slots;
  std::vector<std::string> relaxed;
  std::vector<GpuSet> gpus;  // for each slot; empty if the request gets no GPU

  bool granted() const { return outcome == Outcome::kGranted; }
};

// How many sets of CPUs a grant has, and the fewest units that fill all of those sets.
inline int set_count(const Request& request) { return request.per_host ? 1 : request.slots; }
inline int64_t units_needed(const Request& request) {
  return int64_t{request.amount == kAll ? 1 : request.amount} * set_count(request);
}

inline GpuSet gpu_pool_of(const Topology& topology, const Scope& scope) {
  return scope.gpu_pool != nullptr ? *scope.gpu_pool : topology.gpus();
}

// For a child binding, `occupancy` holds the CPUs of its siblings, and not of its ancestors.
Decision place(const Occupancy& occupancy, const Request& request, const Scope& scope = {});

}  // namespace bindd
