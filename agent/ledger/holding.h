// What a binding and a reservation have in common.
#pragma once

#include <sys/types.h>

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "agent/base/clock.h"
#include "agent/model/allocation.h"
#include "agent/model/enforcement.h"
#include "agent/model/request.h"
#include "agent/model/topology.h"

namespace bindd {

// Grant numbers start at 1.
inline constexpr GrantNumber kNoGrant = 0;

// Each creator and each source has its own set of job ids.
struct JobKey {
  std::string id;
  std::string source;
  uid_t creator = 0;

  bool operator==(const JobKey&) const = default;
};

// What a scheduler counted for a job on this host.
struct Count {
  int cpus = 0;
  bool threads = false;  // If false, the scheduler counted cores.

  bool operator==(const Count&) const = default;
};

// Everything that a caller asked for, so that a repeated call can be told from a different call.
struct Ask {
  PartialRequest request;
  std::optional<CpuSet> cpus;  // chosen by a scheduler
  bool overlap = false;
  bool implicit = false;
  std::optional<Count> counted;

  bool operator==(const Ask&) const = default;
};

// What is to be placed. A spec never changes, so the copies of a holding share one spec.
struct Spec {
  Ask asked;
  PartialRequest request;            // as site policy left it
  std::vector<std::string> changed;  // "defaults: bstrategy=tight"
  Resources given;                   // what a scheduler gave the job besides CPUs
  // The GPUs that the caller can open, and the GPUs that its visibility variable names. GPUs are
  // chosen only once, so these sets are not stored.
  std::optional<GpuSet> allowed_gpus;
  std::optional<GpuSet> visible_gpus;
};

struct Holding {
  GrantNumber grant = kNoGrant;
  JobKey key;
  uid_t owner = 0;
  std::shared_ptr<const Spec> spec;
  Allocation allocation;
  Moment since;

  const Ask& asked() const { return spec->asked; }
  const Request& request() const { return *spec->request; }
  const CpuSet& cpus() const { return allocation.cpus; }
  const GpuIds& gpus() const { return allocation.gpus; }
};

}  // namespace bindd
