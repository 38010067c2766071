// The keeper's part in a binding's start and middle.
#include "agent/service/keeper.h"

#include <algorithm>

#include "agent/base/text.h"
#include "agent/ledger/binding_json.h"
#include "agent/placement/locality.h"
#include "agent/service/naming.h"

namespace bindd {

Result<const Binding*> Keeper::add(Binding binding) {
  const GrantNumber grant = binding.grant = ledger_.next_grant();
  if (!binding.anchor.empty()) {
    BINDD_TRY(tracker_.watch_anchor(grant, binding.anchor));
  }
  const Binding* const added = &ledger_.put(std::move(binding));
  if (store_) {
    const Result<> stored = added->reservation ? store_->rewrite_reservations(ledger_)
                                               : store_->put(ledger_, {&added, 1});
    if (!stored) {
      tracker_.forget(grant);
      ledger_.drop(grant);
      return stored.error();
    }
  }
  if (added->expires) expiries_.emplace(*added->expires, grant);
  ++changes_;
  return added;
}

Result<> Keeper::replace(std::vector<Binding> bindings) {
  std::vector<Binding> before;
  std::vector<const Binding*> after;
  for (Binding& binding : bindings) {
    before.push_back(ledger_.at(binding.grant));
    after.push_back(&ledger_.put(std::move(binding)));
  }
  if (const Result<> stored = store_ ? store_->put(ledger_, after) : Done{}; !stored) {
    for (Binding& binding : before) ledger_.put(std::move(binding));
    return stored.error();
  }
  ++changes_;
  return Done{};
}

Confinement Keeper::confinement_of(const Binding& binding) const {
  Confinement confinement{.grant = binding.grant,
                          .cpus = binding.cpus,
                          .note = json::serialize(to_record(binding)),
                          .job = binding.key.id};
  // A child is no way out of its ancestors' memory fence.
  for (const Binding* owner = &binding; owner && confinement.mems.empty();
       owner = ledger_.find(owner->parent)) {
    if (owner->request.checked()->memory == MemoryMode::kLocal) {
      confinement.mems = memory_policy_nodes(site_.topology(), owner->cpus, MemoryMode::kLocal);
    }
  }
  return confinement;
}

// The processes are there whether or not the disk has room, so this cannot be refused.
void Keeper::record_foothold(Binding binding) {
  const Binding& old = ledger_.at(binding.grant);
  const CgroupRecord cgroup = controller_.cgroup_of(binding.grant);
  binding.foothold = {cgroup.directory, cgroup.in_place, cgroup.original_cpus,
                      tracker_.watched(binding.grant)};
  if (binding.foothold == old.foothold && binding.enforcement == old.enforcement) return;
  const Binding* const changed = &ledger_.put(std::move(binding));
  if (store_) store_->put_regardless(ledger_, {&changed, 1});
}

Result<> Keeper::attach(GrantNumber grant, const ProcessId& process, AttachOptions options) {
  Binding binding = ledger_.at(grant);
  if (!binding.is_bound() || binding.request.checked()->instance != Instance::kSet) {
    options.method = AttachOptions::Method::kWatchOnly;
    options.slot.reset();
  }
  BINDD_ASSIGN(Attached attached, controller_.attach(confinement_of(binding), process, options));
  if (attached.enforcement >= binding.enforcement) {
    binding.enforcement = attached.enforcement;
    binding.warning = std::move(attached.warning);
  }
  record_foothold(std::move(binding));
  ++changes_;
  return Done{};
}

Result<> Keeper::enforce(GrantNumber grant) {
  const Binding& binding = ledger_.at(grant);
  if (binding.enforcement == Enforcement::kNone) return Done{};
  return controller_.apply(confinement_of(binding));
}

void Keeper::enforce_all() {
  for (const auto& [grant, binding] : ledger_.bindings()) {
    if (const Result<> enforced = enforce(grant); !enforced) {
      log(Severity::kWarning,
          fmt::format("cannot confine {}: {}", log_fields(binding), enforced.error().message));
    }
  }
  ++changes_;
}

bool Keeper::has_processes(GrantNumber grant) const {
  const std::set<GrantNumber>& children = ledger_.children_of(grant);
  return tracker_.has_processes(grant) ||
         std::any_of(children.begin(), children.end(),
                     [this](GrantNumber child) { return has_processes(child); });
}

}  // namespace bindd
