// Telling a call that repeats or joins a binding from one that asks for another.
#include "agent/base/text.h"
#include "agent/service/admission.h"
#include "agent/service/naming.h"
#include "agent/service/policy.h"

namespace bindd {
namespace {

// Spelling out a default changes nothing.
bool means_the_same(Ask first, Ask second, const Config& config) {
  if (first == second) return true;
  const auto take_request = [&](Ask& ask) -> Result<Request> {
    BINDD_ASSIGN(const ShapedRequest shaped, fill_gaps(config, std::exchange(ask.request, {})));
    return shaped.request.checked();
  };
  const Result<Request> one = take_request(first);
  const Result<Request> other = take_request(second);
  return one && other && *one == *other && first == second;
}

// Empty if the call only repeats the one that made the binding.
std::string difference_from(const Binding& binding, const AcquireOrder& call,
                            const Config& config) {
  if (!means_the_same(binding.ask, call.ask, config)) {
    return fmt::format("request ({})", binding_word(*binding.request.checked()));
  }
  if (binding.owner != call.owner.value_or(call.caller.uid)) return "-uid";
  if (call.ttl && call.ttl != binding.ttl) return "-ttl";
  if (call.anchor.process && call.anchor.process != binding.anchor.process) return "-pid";
  if (!call.anchor.cgroup.empty() && call.anchor.cgroup != binding.anchor.cgroup) return "-cgroup";
  return "";
}

}  // namespace

Result<const Binding*> Admission::find_existing(const AcquireOrder& call) {
  if (call.job.id.empty()) return nullptr;
  keeper_.reclaim_named(call.job.id);

  const Binding* own = ledger().find(key_of(call));
  if (own && own->reservation) {
    return invalid(fmt::format("-job: {} has that id; use it as -parent", name_of(*own)));
  }
  if (own && call.attempt > own->attempt) return nullptr;
  if (call.run) {
    if (own) return own;
    Result<const Binding*> other = find_job(ledger(), call.caller, call.job);
    if (!other && other.error().kind != ErrorKind::kNotFound) return other;
    // Somebody else's id does not keep a user from having the same.
    if (other && (check_may_use(**other, call.caller) || !site_.config().allow_users)) return other;
    return nullptr;
  }
  if (!own) return nullptr;
  if (call.attempt < own->attempt) {
    return invalid(
        fmt::format("-attempt: {} is already at attempt {}", name_of(*own), own->attempt));
  }
  const std::string difference = difference_from(*own, call, site_.config());
  if (difference.empty()) return own;
  return invalid(
      fmt::format("{} exists with another {}; release it, or replace it with a higher -attempt",
                  name_of(*own), difference));
}

}  // namespace bindd
