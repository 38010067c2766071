#include "agent/service/admit/resizer.h"

#include <algorithm>
#include <memory>

#include "agent/service/admit/authorize.h"
#include "agent/service/admit/draft.h"
#include "agent/service/admit/naming.h"
#include "agent/service/admit/policy.h"
#include "agent/service/admit/repeats.h"
#include "agent/service/report/answers.h"
#include "agent/service/report/queries.h"

namespace bindd {
namespace {

// A process took these on when it started, or the job was placed by them among reservations.
constexpr std::array kFixedKeys = {RequestKey::kGpus,   RequestKey::kInstance,
                                   RequestKey::kMemory, RequestKey::kShield,
                                   RequestKey::kParent, RequestKey::kWalltime};

std::string_view flag_of(RequestKey key) {
  return std::ranges::find(request_fields(), key, &RequestField::key)->name;
}

Ask ask_after(const Binding& job, const ResizeCall& call, const Config& config) {
  Ask asked{.request = job.asked().request, .counted = job.asked().counted};
  // Eight cores must not become eight caches.
  if (call.request.has(RequestKey::kUnit) && call.request->unit != job.request().unit &&
      job.request().amount != kAll) {
    asked.request.erase(RequestKey::kCores);
    asked.request.erase(RequestKey::kAmount);
  }
  asked.request.override_with(call.request);
  if (call.counted) {
    asked.counted = {*call.counted, asked.counted ? asked.counted->threads
                                                  : config.scheduler_cpu == CpuUnit::kThread};
  }
  return asked;
}

Result<> check_fixed_keys(const Binding& job, const PartialRequest& request) {
  for (const RequestKey key : kFixedKeys) {
    if (request.has(key) && request.text(key) != job.spec->request.text(key))
      return invalid(fmt::format("-{}: resize cannot change this option of a job", flag_of(key)));
  }
  return Done{};
}

// Whatever the site's rules have become since the job began.
Result<> keep_fixed_keys(const Binding& job, PartialRequest& request) {
  const PartialRequest& before = job.spec->request;
  for (const RequestKey key : kFixedKeys) {
    request.erase(key);
    if (before.has(key)) BINDD_TRY(request.set(flag_of(key), before.text(key)));
  }
  return Done{};
}

// A user's job was kept to the cpuset that it was asked from. The caller's present one tells
// nothing, as it may be the job's.
Result<> keep_allowed(const Binding& job, const Caller& caller, const ResizeCall& call,
                      PartialRequest& request) {
  const std::optional<CpuSet>& before = job.request().allowed;
  if (!before || (caller.privileged && call.request.has(RequestKey::kAllowed))) return Done{};
  std::optional<CpuSet>& allowed = request.give(RequestKey::kAllowed).allowed;
  allowed = allowed.value_or(*before) & *before;
  if (!allowed->empty()) return Done{};
  return Error{ErrorKind::kNever, "-allowed has no CPU that the job may use"};
}

// Processes that bind themselves cannot be moved, so the next job would share the CPUs with them.
OrRefusal<Done> check_none_left_behind(const Ledger& ledger, ProcessTracker& tracker,
                                       const Binding& job, const CpuSet& cpus) {
  if (!job.binds_itself() || cpus.contains(job.cpus()) ||
      !tree_has_processes(ledger, tracker, job.grant)) {
    return Done{};
  }
  return Refusal{
      {ErrorKind::kBusy,
       fmt::format("{} would give up {}, but its processes bind themselves "
                   "(-binstance {}) and cannot be moved",
                   name_of(job), name_cpus(job.cpus() - cpus), to_string(job.request().instance))},
      Stage::kPolicy,
      Waiting::kMayHelp};
}

}  // namespace

Result<Response> Resizer::resize(const CallContext& context, GrantNumber grant,
                                 const ResizeCall& call, Moment now) {
  const Binding& job = ledger_.at(grant);
  BINDD_TRY(check_fixed_keys(job, call.request));
  Contender contender{job.drawn_from(), job.owner, context.caller.privileged};
  if (call.wait) contender.place = queue_.place_for(context, call.priority);
  const PartialRequest request = ask_after(job, call, site_.config()).request;
  if (needs_ruling(site_.config(), context)) {
    const AcquireCall alike{
        .job = job.key.id, .source = job.key.source, .request = request, .uid = job.owner};
    return question_for(ResizeCall::kMethod, ledger_, site_, context.caller, alike, now);
  }

  const Pending pending{context, grant, call, contender};
  Waiter waiter(contender, context, call.timeout);
  waiter.job = job.key;
  waiter.binding = binding_word(*request);
  waiter.slots = request->slots;
  waiter.resized = grant;
  OrRefusal<Response> outcome = attempt(pending, now);
  if (!outcome && outcome.error().kind == ErrorKind::kBusy && reaper_.reap_overdue())
    outcome = attempt(pending, now);
  if (outcome) return *std::move(outcome);
  if (!call.wait || outcome.error().waiting == Waiting::kCannotHelp) return outcome.error();
  const auto kept = std::make_shared<const Pending>(pending);
  waiter.draft = [this, kept](Moment) -> OrRefusal<Binding> {
    BINDD_ASSIGN(Spec spec, spec_for(*kept));
    Binding resized = ledger_.at(kept->grant);
    resized.spec = std::make_shared<const Spec>(std::move(spec));
    return resized;
  };
  BINDD_TRY(restraint_.check_may_wait(waiter, now));
  waiter.refusal = outcome.error();
  waiter.retry = [this, kept](Moment later) { return attempt(*kept, later); };
  queue_.add(std::move(waiter), now);
  return Response(Queued{});
}

OrRefusal<Spec> Resizer::spec_for(const Pending& pending) const {
  const Binding* job = ledger_.find(pending.grant);
  if (!job || job->is_lingering())
    return Error{ErrorKind::kNotFound, fmt::format("job {} has ended", quote(pending.call.job.id))};
  // What -bnear auto stood for, it stands for still.
  Result<Spec> spec = apply_policy(site_.config(), ask_after(*job, pending.call, site_.config()),
                                   pending.ruling, join(job->request().near, ","));
  if (!spec) {
    const bool is_busy = spec.error().kind == ErrorKind::kBusy;
    return Refusal{spec.error(), Stage::kPolicy,
                   is_busy ? Waiting::kOnVerifier : Waiting::kCannotHelp};
  }
  BINDD_TRY(keep_fixed_keys(*job, spec->request));
  BINDD_TRY(keep_allowed(*job, pending.caller, pending.call, spec->request));
  if (!pending.call.request.has(RequestKey::kMem)) {
    spec->request.erase(RequestKey::kMem);
    if (const int64_t bytes = job->request().mem_bytes; bytes > 0)
      spec->request.give(RequestKey::kMem).mem_bytes = bytes;
  }
  spec->given = job->spec->given;
  if (!job->gpus().empty()) share_cores_with_gpus(*spec);
  return *std::move(spec);
}

OrRefusal<Plan> Resizer::plan_for(const Pending& pending, Moment now, const CpuSet& kept) const {
  BINDD_ASSIGN(Spec spec, spec_for(pending));
  const Binding* job = ledger_.find(pending.grant);
  OrRefusal<Plan> planned = plan(ledger_, site_, Resizing{job->grant, std::move(spec), kept}, now);
  if (planned && !planned->change.put.empty()) {
    const Binding& resized = planned->change.put.front();
    BINDD_TRY(check_none_left_behind(ledger_, backends_.tracker, *job, resized.cpus()));
    if (resized.variable_bytes() > job->variable_bytes())
      BINDD_TRY(check_may_grow(ledger_, pending.caller));
  }
  const bool takes_from_host =
      planned && planned->urgency == Urgency::kClaim && job->drawn_from() == kNoGrant;
  if (takes_from_host && !pending.caller.privileged && !site_.config().allow_users) {
    return Error{ErrorKind::kDenied,
                 "the site lets only root take CPUs from the host (allow_users is off)"};
  }
  return planned;
}

OrRefusal<Response> Resizer::attempt(const Pending& pending, Moment now) {
  // The site may have gained a verifier while the call waited.
  if (ledger_.find(pending.grant) && needs_ruling(site_.config(), pending))
    return Response(Question{});
  BINDD_ASSIGN(Plan planned, plan_for(pending, now));
  if (!pending.caller.privileged && restraint_.concerns(pending.contender)) {
    const auto replan = [&](const Resources& kept) { return plan_for(pending, now, kept.cpus); };
    BINDD_ASSIGN(planned, restraint_.apply(std::move(planned), pending.contender, now, replan));
  }
  const Result<> committed =
      committer_.commit(with_receipt(std::move(planned), pending, pending.grant));
  // A child that has only masks lies in its parent's cgroup, and went along with that.
  committer_.walk(pending.grant, [&] {
    for (const GrantNumber child : ledger_.descendants_of(pending.grant))
      (void)committer_.confine(ledger_.at(child));
  });
  BINDD_TRY(committed);
  return Response(to_reply(Answers(ledger_, site_, now).grant(pending.grant, backends_.tracker)));
}

}  // namespace bindd
