#include "agent/service/admission.h"

#include "agent/base/text.h"
#include "agent/service/choice.h"
#include "agent/service/naming.h"
#include "agent/service/policy.h"

namespace bindd {
namespace {

constexpr int kMostBindingsOfAUser = 4096;
constexpr int kDeepestNesting = 32;

Error denied(std::string message) { return {ErrorKind::kDenied, std::move(message)}; }

std::string parent_named_by(const PartialRequest& request) { return request->parent; }

// Narrows the request's -allowed to `cpus`.
Result<> confine_request(PartialRequest& request, CpuSet cpus) {
  BINDD_ASSIGN(const Request parsed, request.checked());
  if (parsed.allowed) cpus &= *parsed.allowed;
  if (cpus.empty()) return Error{ErrorKind::kNever, "-allowed has no CPU that the caller may use"};
  request.erase(RequestKey::kAllowed);
  return request.set("allowed", cpus.to_string());
}

// Empty unless the job is to run unbound although site policy turned it away.
std::string why_only_unbound(const Error& error, const Ask& ask, const Config& config) {
  if (!config.enabled) return "disabled";
  if (!error.is_refusal()) return "";
  if (config.observe) return fmt::format("{}{}", kWouldBeRefused, error.message);
  return ask.implicit ? "its implicit binding was refused: " + error.message : "";
}

// A caller cannot mend what it does not know that it asked for.
Error with_changes(Error error, const std::vector<std::string>& changed) {
  if (!changed.empty()) error.message += fmt::format(" ({})", join(changed, "; "));
  return error;
}

}  // namespace

JobKey key_of(const RequestCall& call) {
  return {call.job.id, call.job.source.value_or(""), call.caller.uid};
}

std::string shown_id(const AcquireOrder& call) {
  return call.job.id.empty() ? fmt::format("run-{}", call.caller.process->pid) : call.job.id;
}

Result<CpuSet> slot_cpus(const Binding& binding, int slot) {
  const size_t count = binding.slots.size();
  if (static_cast<size_t>(slot) < count) return binding.slots[slot];
  // Slots that share one set have one entry, and an unbound job has none.
  const Request request = *binding.request.checked();
  if (count == 0 || (count == 1 && slot < request.slots)) return binding.cpus;
  return invalid(fmt::format("-slot: {} has slots 0 to {}, and no {}", name_of(binding),
                             std::max<size_t>(count, request.slots) - 1, slot));
}

const Binding* Admission::binding_around(const Caller& caller) const {
  if (!caller.process) return nullptr;
  const std::optional<GrantNumber> grant = keeper_.tracker().grant_of(*caller.process);
  const Binding* binding = grant ? ledger().find(*grant) : nullptr;
  // -bamount 0 binds nothing, so its processes are still where they were.
  while (binding && binding->cpus.empty() && binding->unbound.empty()) {
    binding = ledger().find(binding->parent);
  }
  return binding;
}

Result<GrantNumber> Admission::find_parent(const RequestCall& call) const {
  if (const std::string id = parent_named_by(call.ask.request); !id.empty()) {
    const Binding* own = ledger().find(JobKey{id, call.job.source.value_or(""), call.caller.uid});
    if (own) return own->grant;
    BINDD_ASSIGN(const Binding* other, find_job(ledger(), call.caller, {id}).context("-parent"));
    return other->grant;
  }
  for (const Binding* named : ledger().with_id(call.reservation)) {
    if (named->reservation) return named->grant;
  }
  // A scheduler's own daemon may run inside a job, and still speaks for the whole host.
  if (call.caller.privileged && !call.job.source.value_or("").empty()) return kNoParent;
  const Binding* around = binding_around(call.caller);
  if (!around) return kNoParent;
  if (!around->ended) return around->grant;
  return Error{ErrorKind::kNotFound,
               fmt::format("the caller runs in {}, which has ended", name_of(*around))};
}

Result<> Admission::check_may_acquire(const AcquireOrder& call, GrantNumber parent) const {
  int depth = 0;
  for (const Binding* above = ledger().find(parent); above; above = ledger().find(above->parent)) {
    if (above->key == key_of(call))
      return invalid(name_of(*above) + " cannot replace its ancestor");
    if (++depth >= kDeepestNesting) {
      return invalid(fmt::format("bindings nest no deeper than the limit of {}", kDeepestNesting));
    }
  }
  const Caller& caller = call.caller;
  if (caller.privileged) {
    const Binding* above = ledger().find(parent);
    if (!call.owner || call.owner == caller.uid || !above) return Done{};
    // Its scheduler has admitted the job to the reservation, and the admin named nobody else.
    if (above->reservation && above->reservation->users.empty() &&
        above->key.id == call.reservation) {
      return Done{};
    }
    // A scheduler passes on what its user typed, so it lends the user none of root's rights.
    if (!above->reservation && call.job.source.value_or("").empty()) return Done{};
    return check_may_use(*above, {.uid = *call.owner, .privileged = false});
  }

  if (!caller.process) return denied("the agent cannot see the calling process");
  if (call.owner.value_or(caller.uid) != caller.uid)
    return denied("-uid: only root may name another owner");
  if (call.ask.overlap) return denied("-overlap: only root may share CPUs");
  if (ledger().count_created_by(caller.uid) >= kMostBindingsOfAUser) {
    return denied(
        fmt::format("user {} has the limit of {} bindings", caller.uid, kMostBindingsOfAUser));
  }
  if (parent != kNoParent) return check_may_use(ledger().at(parent), caller);
  if (!site_.config().enabled) return Done{};
  if (!site_.config().allow_users) {
    return denied(
        "the site lets only root make top-level bindings (allow_users is off); use -parent, or "
        "bindctl -user");
  }
  if (call.ask.cpus) return denied("-cpus: only root may record a scheduler's set; use -allowed");
  return Done{};
}

Result<Binding> Admission::draft(const RequestCall& call, GrantNumber parent, Now now) const {
  const Config& config = site_.config();
  Result<ShapedRequest> by_policy = apply_policy(config, call.ask.request, call.verdict, call.gpus);
  std::string unbound;
  if (!by_policy) unbound = why_only_unbound(by_policy.error(), call.ask, config);
  if (!unbound.empty()) by_policy = ShapedRequest{call.ask.request};
  BINDD_ASSIGN(ShapedRequest shaped, std::move(by_policy));
  const Caller& caller = call.caller;
  if (caller.process && ledger().level_below(parent) == kNoParent) {
    std::optional<CpuSet> limit =
        caller.privileged ? caller.cpus : keeper_.controller().cpuset_of(*caller.process);
    if (limit && !limit->contains(site_.online())) {
      shaped.changed.push_back(fmt::format("the caller's own CPUs: allowed={}", *limit));
    }
    if (limit) BINDD_TRY(confine_request(shaped.request, *std::move(limit)));
  }
  const Result<Request> request = shaped.request.checked();
  if (!request) return with_changes(request.error(), shaped.changed);
  Binding binding{.parent = parent,
                  .key = key_of(call),
                  .owner = call.owner.value_or(caller.uid),
                  .ask = call.ask,
                  .request = std::move(shaped.request),
                  .changed = std::move(shaped.changed),
                  .unbound = std::move(unbound),
                  .since = now.wall};
  if (request->walltime) binding.walltime_ends = now.wall + *request->walltime;
  return binding;
}

Result<> Admission::check_parent_is_open(const Binding& draft, Now now) const {
  const Binding* parent = ledger().find(draft.parent);
  if (parent && parent->suspended_at) {
    return Error{ErrorKind::kBusy, name_of(*parent) + " is suspended"};
  }
  if (parent && parent->reservation && now.wall < parent->reservation->from) {
    return Error{ErrorKind::kBusy, fmt::format("{} starts at {}", name_of(*parent),
                                               format_time(parent->reservation->from))};
  }
  return Done{};
}

Result<> Admission::settle(Binding& draft, const Arena& arena, Now now, Stage& stage) const {
  const Config& config = site_.config();
  const Binding* parent = ledger().find(draft.parent);
  const bool by_count = draft.ask.implicit && !draft.ask.cpus;
  if (!config.enabled) {
    draft.unbound = "disabled";
  } else if (by_count && !config.implicit) {
    draft.unbound = "it asked for no binding";
  } else if (parent && parent->cpus.empty() && (by_count || !parent->unbound.empty())) {
    draft.unbound = "its parent is unbound";
  }
  if (!draft.unbound.empty()) return Done{};

  Result<> chosen = check_parent_is_open(draft, now);
  if (chosen) chosen = choose_cpus(arena, config, draft, stage);
  if (config.observe) {
    draft.unbound =
        chosen ? "observing" : fmt::format("{}{}", kWouldBeRefused, chosen.error().message);
  } else if (!chosen && by_count) {
    draft.unbound = "its implicit binding does not fit: " + chosen.error().message;
  } else {
    if (parent && parent->unbound == "observing") draft.unbound = parent->unbound;
    if (!chosen) return with_changes(chosen.error(), draft.changed);
  }
  return Done{};
}

// A process that execs another `run` keeps its pid, and a pid may be reused while its job lives.
std::string Admission::unused_run_id(const AcquireOrder& call) const {
  JobKey unused = key_of(call);
  unused.id = shown_id(call);
  for (int again = 2; ledger().find(unused); ++again)
    unused.id = fmt::format("{}.{}", shown_id(call), again);
  return unused.id;
}

Result<const Binding*> Admission::commit(const AcquireOrder& call, Binding draft, Now now) {
  draft.attempt = call.attempt;
  draft.anchor = call.anchor;
  draft.ttl = call.ttl;
  if (call.ttl) draft.expires = now.since_boot + *call.ttl;
  if (call.run) {
    const ProcessId& process = *call.caller.process;
    if (draft.key.id.empty()) draft.key.id = unused_run_id(call);
    draft.ends_when_empty = true;
    // So that an agent that is killed while it attaches still finds the process.
    draft.foothold.processes = {process};
  }
  BINDD_ASSIGN(const Binding* binding, keeper_.add(std::move(draft)));
  if (call.run) {
    const GrantNumber grant = binding->grant;
    const Result<> attached =
        attach(call.caller, grant, *call.caller.process, call.slot, {.is_caller = true});
    if (!attached) {
      keeper_.discard(grant);
      return attached.error();
    }
  }
  keeper_.log(Severity::kInfo,
              fmt::format("granted {}{}{}", log_fields(*binding),
                          binding->unbound.empty() ? "" : ", unbound: ", binding->unbound));
  return binding;
}

Result<> Admission::attach(const Caller& caller, GrantNumber grant, const ProcessId& process,
                           std::optional<int> slot, AttachOptions options) {
  const Binding& binding = ledger().at(grant);
  BINDD_TRY(check_may_use(binding, caller));
  if (binding.reservation) {
    return invalid(name_of(binding) + " has no processes of its own; use it as -parent");
  }
  if (binding.suspended_at) return Error{ErrorKind::kBusy, name_of(binding) + " is suspended"};
  if (slot) {
    BINDD_ASSIGN(options.slot, slot_cpus(binding, *slot));
  }
  if (!caller.privileged) {
    options.on_behalf_of = caller.uid;
    const Binding* around = binding_around({.process = process});
    if (around && !ledger().is_within(grant, around->grant)) {
      return denied(fmt::format("process {} runs in {}, and only root may take it out", process.pid,
                                name_of(*around)));
    }
  }
  return keeper_.attach(grant, process, std::move(options));
}

}  // namespace bindd
