// From a call to a binding: who may ask, under which parent, and what site policy makes of it.
#pragma once

#include <optional>

#include "agent/api/json.h"
#include "agent/service/arena.h"
#include "agent/service/keeper.h"
#include "agent/service/stats.h"

namespace bindd {

class Admission {
 public:
  Admission(const Site& site, Keeper& keeper) : site_(site), keeper_(keeper) {}

  // The binding that answers the call as it is: a repeat of its Acquire, or a `run` that joins it.
  Result<const Binding*> find_existing(const AcquireOrder& call);
  // The binding that the caller runs in, if any.
  const Binding* binding_around(const Caller& caller) const;
  // The parent that the call names or runs in, or kNoParent.
  Result<GrantNumber> find_parent(const RequestCall& call) const;
  Result<> check_may_acquire(const AcquireOrder& call, GrantNumber parent) const;
  // The binding that the call asks for, without its CPUs.
  Result<Binding> draft(const RequestCall& call, GrantNumber parent, Now now) const;
  // Chooses its CPUs. Where the site or the job prefers that to a refusal, it is left unbound.
  Result<> settle(Binding& draft, const Arena& arena, Now now, Stage& stage) const;
  // Records it, and binds the caller of `run`.
  Result<const Binding*> commit(const AcquireOrder& call, Binding draft, Now now);

  // Binds a process that the caller may bind to a binding that the caller may use.
  Result<> attach(const Caller& caller, GrantNumber grant, const ProcessId& process,
                  std::optional<int> slot, AttachOptions options);

 private:
  const Ledger& ledger() const { return keeper_.ledger(); }
  Result<> check_parent_is_open(const Binding& draft, Now now) const;
  std::string unused_run_id(const AcquireOrder& call) const;

  const Site& site_;
  Keeper& keeper_;
};

JobKey key_of(const RequestCall& call);
// Its id, or run-PID for a `run` that gave none.
std::string shown_id(const AcquireOrder& call);
Result<CpuSet> slot_cpus(const Binding& binding, int slot);

}  // namespace bindd
