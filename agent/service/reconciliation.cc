#include "agent/service/reconciliation.h"

#include <algorithm>
#include <set>

namespace bindd {
namespace {

constexpr Milliseconds kDefaultGrace = 60'000;

}  // namespace

Reconciliation reconcile(const Ledger& ledger, uid_t caller, const ReconcileCall& call,
                         Moment now) {
  Reconciliation found;
  std::set<GrantNumber> live;
  std::vector<std::string_view> ids(call.jobs.begin(), call.jobs.end());
  std::ranges::stable_sort(ids);  // Ids in numeric order are a worst case for the other sort.
  ids.erase(std::unique(ids.begin(), ids.end()), ids.end());
  for (JobKey key{"", call.source, caller}; const std::string_view id : ids) {
    key.id = id;
    const Binding* binding = ledger.find(key);
    if (!binding) found.answer.unknown.push_back(key.id);
    // A live step shows that its job lives.
    for (; binding; binding = ledger.find(binding->parent)) live.insert(binding->grant);
  }
  for (const auto& [grant, binding] : ledger.bindings()) {
    if (binding.key.source != call.source || binding.key.creator != caller) continue;
    if (live.contains(grant) || binding.is_lingering() || binding.parent != kNoGrant) continue;
    // The scheduler may have made its list before this job began.
    const bool is_young = now - binding.since < call.grace.value_or(kDefaultGrace);
    (is_young ? found.answer.spared : found.answer.released).push_back(binding.key.id);
    if (!is_young) found.dead.push_back(grant);
  }
  return found;
}

}  // namespace bindd
