// The agent's state as the messages of its interface. It changes nothing.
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

// What the ranks of a launch are told is worked out once, and kept until the last rank has come.
struct LaunchAnswers {
  std::shared_ptr<const Spec> spec;  // these two tell whether the binding has changed since
  CpuSet cpus;
  std::string slot_list;
  std::vector<std::vector<size_t>> adapters;  // for each slot, indexes into Topology::devices()
};
using Launches = std::map<GrantNumber, LaunchAnswers>;

class Answers {
 public:
  Answers(const Ledger& ledger, const Site& site, Moment now)
      : ledger_(ledger), site_(site), now_(now) {}

  // The same, with an empty topology in each grant.
  Answers without_topology() const {
    Answers brief = *this;
    brief.spells_topology_ = false;
    return brief;
  }

  // Of a binding that need not be in the ledger.
  Placement preview(const Binding& binding) const;
  // Of a binding or a reservation. With `slot`, its memory policy is that slot's.
  Grant grant(GrantNumber grant, ProcessTracker& tracker,
              std::optional<int> slot = std::nullopt) const;
  // For one of a launch's ranks, at a cost that does not grow with their number. Its `mems`,
  // `cores`, `devices` and `layout` are that slot's alone.
  Grant brief_grant(GrantNumber number, ProcessTracker& tracker, int slot,
                    Launches& launches) const;
  // Adds its cores, and the devices of the whole or of one slot.
  void add_detail(Grant& grant, std::optional<int> slot) const;
  // What a client needs to write the vendor's variables. add_detail() includes it.
  void add_gpus(Grant& grant) const;

  FreeCpus free_cpus() const;
  HostFit fit() const;
  // The host and its reservations. JobLister has the jobs.
  HostStatus status(ProcessTracker& tracker) const;

 private:
  // What jobs and begun reservations hold.
  Resources taken() const;
  // The GPUs that a new child of `binding` could not have. Null stands for the host.
  GpuSet gpus_kept_from(const Binding* binding) const;
  Placement placement(const Holding& holding) const;
  Placement placement(const Binding& binding) const;
  Grant common_keys(const Holding& holding, Placement placed) const;
  Grant grant(const Binding& binding, ProcessTracker& tracker) const;
  Grant grant(const Reservation& reservation, ProcessTracker& tracker) const;
  void add_memory_policy(Grant& grant, const Holding& holding, std::optional<int> slot) const;
  void add_overlaps(Grant& grant, const Binding& binding) const;

  const Ledger& ledger_;
  const Site& site_;
  Moment now_;
  bool spells_topology_ = true;
  bool lists_slots_ = true;  // and processes
};

}  // namespace bindd
