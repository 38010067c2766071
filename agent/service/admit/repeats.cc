#include "agent/service/admit/repeats.h"

#include "agent/service/admit/authorize.h"
#include "agent/service/admit/draft.h"
#include "agent/service/admit/naming.h"
#include "agent/service/admit/policy.h"

namespace bindd {
namespace {

// Spelling out a default changes nothing.
bool means_the_same(const Ask& first, const Ask& second, const Config& config) {
  if (first == second) return true;
  Result<Spec> one = fill_gaps(config, first);
  Result<Spec> other = fill_gaps(config, second);
  if (!one || !other) return false;
  one->asked.request = other->asked.request = {};
  return *one->request == *other->request && one->asked == other->asked;
}

// Empty if the call only repeats the one that made the binding.
std::string difference_from(const Binding& binding, const Waiter& waiter, const Config& config) {
  const AcquireCall& call = waiter.call;
  const Lifetime& lifetime = binding.lifetime;
  // A scheduler repeats what the job asked of it, and knows of no resizing.
  const bool is_outdated = binding.is_resized && !call.source.empty();
  if (!is_outdated && !means_the_same(binding.asked(), ask_of(call, config), config)) {
    return fmt::format("request ({})", binding_word(binding.request()));
  }
  if (binding.owner != call.uid.value_or(waiter.caller.uid)) return "-uid";
  if (call.ttl && call.ttl != lifetime.ttl) return "-ttl";
  if (waiter.anchor.process && waiter.anchor.process != lifetime.anchor.process) return "-pid";
  if (!call.cgroup.empty() && call.cgroup != lifetime.anchor.cgroup) return "-cgroup";
  return "";
}

// Somebody else's id does not keep a user from having the same.
Result<GrantNumber> find_to_join(const Ledger& ledger, const Config& config, const Waiter& waiter) {
  const auto& [caller, call] = std::tie(waiter.caller, waiter.call);
  JobName name{call.job};
  if (!call.source.empty()) name.source = call.source;
  Result<GrantNumber> found = find_job(ledger, caller, name);
  if (found && check_may_use(ledger, caller, *found)) return found;
  if (!found && found.error().kind == ErrorKind::kNotFound) return kNoGrant;

  bool any_is_open = caller.privileged;
  for (const Binding* namesake : ledger.with_id(call.job)) {
    any_is_open |= !namesake->is_lingering() && is_open_to(ledger, namesake->grant, caller.uid);
  }
  const bool may_make_own =
      config.allow_users || caller.runs_in != kNoGrant || call.request.has(RequestKey::kParent);
  return may_make_own && (found || !any_is_open) ? kNoGrant : found;
}

}  // namespace

Result<GrantNumber> find_existing(const Ledger& ledger, const Config& config,
                                  const Waiter& waiter) {
  const AcquireCall& call = waiter.call;
  if (call.job.empty()) {
    const Binding* made = ledger.find(ledger.grant_of_call(waiter.caller.uid, waiter.id));
    return made && !made->is_lingering() ? made->grant : kNoGrant;
  }
  const JobKey key{call.job, call.source, waiter.caller.uid};
  if (const Reservation* reservation = ledger.find_reservation(key)) {
    return invalid(fmt::format("-job: {} has that id; use it as -parent", name_of(*reservation)));
  }
  const Binding* own = ledger.find(key);
  if (!own) return call.run ? find_to_join(ledger, config, waiter) : kNoGrant;
  if (call.attempt > own->attempt) return kNoGrant;
  if (call.run) return own->grant;
  if (call.attempt < own->attempt) {
    return invalid(
        fmt::format("-attempt: {} is already at attempt {}", name_of(*own), own->attempt));
  }
  const std::string difference = difference_from(*own, waiter, config);
  if (difference.empty()) return own->grant;
  return invalid(fmt::format("{} exists with another {}; {}", name_of(*own), difference,
                             difference.starts_with('-')
                                 ? "release it first, or choose another id"
                                 : "change its size with 'bindctl resize', or release it first"));
}

std::string ignored_by(const Binding& binding, const AcquireCall& call) {
  if (call.request == binding.asked().request && !call.cpus) return "";
  const PartialRequest& first = binding.asked().request;
  std::vector<std::string> pairs;
  for (const RequestField& field : request_fields()) {
    if (!call.request.has(field.key)) continue;
    const std::string wanted = call.request.text(field.key);
    const bool is_met = wanted == binding.spec->request.text(field.key) ||
                        (first.has(field.key) && wanted == first.text(field.key));
    if (!is_met) pairs.push_back(fmt::format("{}={}", field.name, wanted));
  }
  if (call.cpus && call.cpus != binding.asked().cpus)
    pairs.push_back(fmt::format("cpus={}", *call.cpus));
  return join(pairs, ",");
}

}  // namespace bindd
