#include "agent/service/admit/repeats.h"

#include "agent/base/text.h"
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

bool is_made_by_run(const Binding& binding) {
  const Lifetime& lifetime = binding.lifetime;
  return binding.key.source.empty() && (lifetime.ends_when_empty || !lifetime.awaited.empty());
}

// Empty if the call only repeats the one that made the binding.
std::string difference_from(const Binding& binding, const Acquisition& asked,
                            const Config& config) {
  const AcquireCall& call = asked.call;
  const Lifetime& lifetime = binding.lifetime;
  // A scheduler repeats what the job asked of it, and knows of no resizing.
  const bool is_outdated = binding.is_resized && !call.source.empty();
  if (!is_outdated && !means_the_same(binding.asked(), ask_of(call, config), config)) {
    return fmt::format("request ({})", binding_word(binding.request()));
  }
  if (binding.owner != call.uid.value_or(asked.caller.uid)) return "-uid";
  if (call.ttl && call.ttl != lifetime.ttl) return "-ttl";
  if (asked.anchor.process && asked.anchor.process != lifetime.anchor.process) return "-pid";
  if (!call.cgroup.empty() && call.cgroup != lifetime.anchor.cgroup) return "-cgroup";
  return "";
}

// Another user's id does not keep the caller from having the same, and not even root takes that
// user's binding for its own.
Result<GrantNumber> find_namesake(const Ledger& ledger, const Config& config,
                                  const Acquisition& asked) {
  const auto& [caller, call] = std::tie(asked.caller, asked.call);
  JobName name{call.job};
  if (!call.source.empty()) name.source = call.source;
  Result<GrantNumber> found = find_job(ledger, caller, name);
  if (found && is_open_to(ledger, *found, caller.uid)) return found;
  if (!found && found.error().kind == ErrorKind::kNotFound) return kNoGrant;

  bool any_is_open = false;
  for (const Binding* namesake : ledger.with_id(call.job)) {
    any_is_open |= !namesake->is_lingering() && is_open_to(ledger, namesake->grant, caller.uid);
  }
  const bool may_make_own = caller.privileged || config.allow_users || caller.runs_in != kNoGrant ||
                            call.request.has(RequestKey::kParent);
  return may_make_own && (found || !any_is_open) ? kNoGrant : found;
}

// Two runs that happen to have one name must not share CPUs in silence.
bool joins(const Ledger& ledger, const Acquisition& asked, GrantNumber grant) {
  const Binding* binding = ledger.find(grant);
  return !binding || !is_made_by_run(*binding) || asked.call.join || asked.call.slot ||
         ledger.is_within(asked.caller.runs_in, grant);
}

}  // namespace

Plan with_receipt(Plan planned, const CallContext& context, GrantNumber grant) {
  if (context.id != 0) planned.change.receipts.push_back({context.caller.uid, context.id, grant});
  return planned;
}

void keep_receipt(Committer& committer, const CallContext& context, GrantNumber grant) {
  if (context.id != 0 && committer.ledger().grant_of_call(context.caller.uid, context.id) != grant)
    (void)committer.commit(with_receipt({.urgency = Urgency::kFact}, context, grant));
}

Result<GrantNumber> find_repeated(const Ledger& ledger, const CallContext& context) {
  const GrantNumber grant = ledger.grant_of_call(context.caller.uid, context.id);
  const Binding* binding = ledger.find(grant);
  if (grant == kNoGrant || ledger.find_reservation(grant) || (binding && !binding->is_lingering()))
    return grant;
  return Error{ErrorKind::kNotFound,
               "the agent has already carried out this call, and the job has ended since"};
}

Result<GrantNumber> find_existing(const Ledger& ledger, const Config& config,
                                  const Acquisition& asked) {
  const AcquireCall& call = asked.call;
  // The queue leaves this receipt for a waiter that is cancelled while it is away.
  if (call.wait && ledger.grant_of_call(asked.caller.uid, asked.id) == kNoOneGrant) {
    return Error{ErrorKind::kNotFound,
                 fmt::format("job {} was released while it waited", printable(asked.job()))};
  }
  BINDD_ASSIGN(const GrantNumber repeated, find_repeated(ledger, asked));
  if (repeated != kNoGrant || call.job.empty()) return repeated;
  const JobKey key{call.job, call.source, asked.caller.uid};
  if (const Reservation* reservation = ledger.find_reservation(key)) {
    return invalid(
        fmt::format("-job: {} has that id; to run a job in the reservation, use it as -parent",
                    name_of(*reservation)));
  }
  const Binding* own = ledger.find(key);
  if (own && call.attempt > own->attempt) return kNoGrant;
  if (call.run) {
    BINDD_ASSIGN(const GrantNumber namesake,
                 own ? own->grant : find_namesake(ledger, config, asked));
    return joins(ledger, asked, namesake) ? namesake : kNoGrant;
  }
  if (!own) return kNoGrant;
  if (is_made_by_run(*own))
    return invalid(fmt::format("-job: another 'bindctl run' has the id {}; choose another id",
                               quote(call.job)));
  if (call.attempt < own->attempt) {
    return invalid(
        fmt::format("-attempt: {} is already at attempt {}", name_of(*own), own->attempt));
  }
  const std::string difference = difference_from(*own, asked, config);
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
