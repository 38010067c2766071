// Describes the agent's state in the messages of its interface. Nothing here changes the state.
#pragma once

#include <map>
#include <memory>

#include "agent/api/answers.h"
#include "agent/enforce/process_tracker.h"
#include "agent/ledger/ledger.h"
#include "agent/service/site.h"

namespace bindd {

HostDescription describe_topology(const Topology& topology);
std::vector<DeviceInfo> describe_devices(const Topology& topology);

// The jobs that still hold CPUs of a reservation that has begun.
std::vector<const Binding*> overrunning(const Ledger& ledger, const Reservation& reservation);

// The answer for a launch's ranks is worked out once, and kept until the last rank has come.
struct LaunchAnswers {
  std::shared_ptr<const Spec> spec;  // `spec` and `cpus` tell whether the binding has changed.
  CpuSet cpus;
  std::string slot_list;
  std::vector<std::vector<size_t>> adapters;  // for each slot, indexes into Topology::devices()
};
using Launches = std::map<GrantNumber, LaunchAnswers>;

class Answers {
 public:
  Answers(const Ledger& ledger, const Site& site, Moment now)
      : ledger_(ledger), site_(site), now_(now) {}

  // A copy whose grants have an empty topology string.
  Answers without_topology() const {
    Answers brief = *this;
    brief.spells_topology_ = false;
    return brief;
  }

  // The binding need not be in the ledger.
  Placement preview(const Binding& binding) const;
  // Describes a binding or a reservation. With `slot`, the memory policy is that slot's.
  Grant grant(GrantNumber grant, ProcessTracker& tracker,
              std::optional<int> slot = std::nullopt) const;
  // The grant for one rank of a launch, at a cost that does not grow with the number of ranks. Its
  // `mems`, `cores`, `devices` and `layout` describe that rank's slot alone.
  Grant brief_grant(GrantNumber number, ProcessTracker& tracker, int slot,
                    Launches& launches) const;
  // Adds the grant's cores, and the devices of the whole grant or of one slot.
  void add_detail(Grant& grant, std::optional<int> slot) const;
  // Adds what a client needs to write the vendor's variables. add_detail() calls this too.
  void add_gpus(Grant& grant) const;

  FreeCpus free_cpus() const;
  HostFit fit() const;
  // Describes the host and its reservations. JobLister describes the jobs.
  HostStatus status(ProcessTracker& tracker) const;

 private:
  // What jobs and begun reservations hold.
  Resources taken() const;
  // The GPUs that a new child of `binding` could not have. Null stands for the host.
  GpuSet gpus_kept_from(const Binding* binding) const;
  Placement placement(const Holding& holding) const;
  Placement placement(const Binding& binding) const;
  Grant common_keys(const Holding& holding, Placement&& placed) const;
  Grant grant(const Binding& binding, ProcessTracker& tracker) const;
  Grant grant(const Reservation& reservation, ProcessTracker& tracker) const;
  void add_memory_policy(Grant& grant, const Holding& holding, std::optional<int> slot) const;
  void add_overlaps(Grant& grant, const Binding& binding) const;

  const Ledger& ledger_;
  const Site& site_;
  Moment now_;
  bool spells_topology_ = true;
  bool lists_slots_ = true;  // If false, the processes are left out too.
};

}  // namespace bindd
