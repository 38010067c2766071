// A binding's life. Every change goes through the keeper, which keeps the ledger, the journal and
// the enforcer in step: a change is on disk before it is enforced, and before anyone hears of it.
#pragma once

#include <optional>
#include <set>
#include <string_view>
#include <utility>
#include <vector>

#include "agent/enforce/controller.h"
#include "agent/enforce/process_tracker.h"
#include "agent/ledger/ledger.h"
#include "agent/ledger/store.h"
#include "agent/service/calls.h"
#include "agent/service/site.h"

namespace bindd {

class Keeper {
 public:
  // Without a store, nothing outlives the keeper.
  Keeper(const Site& site, ProcessTracker& tracker, Controller& controller, Store* store, Log log)
      : site_(site),
        tracker_(tracker),
        controller_(controller),
        store_(store),
        log_(std::move(log)) {}

  const Ledger& ledger() const { return ledger_; }
  ProcessTracker& tracker() const { return tracker_; }
  Controller& controller() const { return controller_; }
  void log(Severity severity, const std::string& line) const { log_(severity, line); }
  // Counts that rise with every change, and with every binding that is gone.
  uint64_t changes() const { return changes_; }
  uint64_t releases() const { return releases_; }

  // Rebuilds the ledger from the store, the live cgroups and the processes.
  void recover(Now now);

  // Gives the binding its grant number and records it.
  Result<const Binding*> add(Binding binding);
  // Undoes add(), for a grant that nobody has heard of.
  void discard(GrantNumber grant);
  // Replaces bindings, all or none. A reservation cannot be replaced.
  Result<> replace(std::vector<Binding> bindings);

  Result<> attach(GrantNumber grant, const ProcessId& process, AttachOptions options);
  // Applies the confinement again to the processes that the binding has.
  Result<> enforce(GrantNumber grant);
  void enforce_all();
  // Whether the binding or any descendant has one.
  bool has_processes(GrantNumber grant) const;

  // Ends the binding and its descendants. Those with processes linger.
  void end(GrantNumber grant, std::string_view why);
  // Moves the processes of a lingering binding and its descendants off its CPUs.
  Result<> evict(GrantNumber grant);

  // Each of these ends the bindings that should have ended: those that events point to, those
  // that are named, those whose time is up, or all.
  void reclaim_reported();
  void reclaim(GrantNumber grant);
  void reclaim_named(std::string_view id);
  void reclaim_expired(Now now);
  void reclaim_all();
  std::optional<Milliseconds> next_expiry() const;

 private:
  Confinement confinement_of(const Binding& binding) const;
  void restore(Binding binding);
  void adopt(const FoundCgroup& found, Stored& stored, Now now);
  void end_superseded();
  void record_foothold(Binding binding);
  void record_inheritance(Binding heir, Enforcement of_child);
  void drop(GrantNumber grant);
  void drop_reservation(GrantNumber grant);
  void collect(GrantNumber grant);
  CpuSet refuge_from(const Binding& binding) const;

  const Site& site_;
  ProcessTracker& tracker_;
  Controller& controller_;
  Store* store_;
  Log log_;
  Ledger ledger_;
  std::set<std::pair<Milliseconds, GrantNumber>> expiries_;
  uint64_t changes_ = 0;
  uint64_t releases_ = 0;
};

}  // namespace bindd
