#include "agent/service/admit/resizer.h"

#include <algorithm>

#include "agent/service/admit/authorize.h"
#include "agent/service/admit/naming.h"
#include "agent/service/admit/policy.h"
#include "agent/service/report/answers.h"
#include "agent/service/report/queries.h"

namespace bindd {
namespace {

constexpr Milliseconds kAskVerifierAgainAfter = 10'000;

// A process took these on when it started, or the job was placed by them among reservations.
constexpr std::array kFixedKeys = {RequestKey::kGpus, RequestKey::kInstance, RequestKey::kMemory,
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
      return invalid(fmt::format("-{}: resize cannot change this", flag_of(key)));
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
  if (!job.is_bound() || job.request().instance == Instance::kSet || cpus.contains(job.cpus()) ||
      !tree_has_processes(ledger, tracker, job.grant)) {
    return Done{};
  }
  return Refusal{{ErrorKind::kBusy,
                  fmt::format("{} would give up CPU {}, but its processes bind themselves "
                              "(-binstance {}) and cannot be moved",
                              name_of(job), job.cpus() - cpus, to_string(job.request().instance))},
                 Stage::kPolicy,
                 Waiting::kMayHelp};
}

Reply replaced_reply() {
  return to_reply(Error{ErrorKind::kBusy, "a later resize of this job waits in this one's place"});
}

}  // namespace

Response Resizer::resize(const CallContext& context, GrantNumber grant, const ResizeCall& call,
                         Moment now) {
  const Binding& job = ledger_.at(grant);
  if (const Result<> fixed = check_fixed_keys(job, call.request); !fixed)
    return to_reply(fixed.error());
  if (needs_ruling(site_.config(), context)) {
    const AcquireCall alike{.job = job.key.id,
                            .source = job.key.source,
                            .request = ask_after(job, call, site_.config()).request,
                            .uid = job.owner};
    Result<Question> question =
        question_for(ResizeCall::kMethod, ledger_, site_, context.caller, alike, now);
    return question ? Response(*std::move(question)) : to_reply(question.error());
  }

  Pending pending{context, grant, job.parent, call};
  OrRefusal<Reply> outcome = attempt(pending, now);
  if (!outcome && outcome.error().kind == ErrorKind::kBusy && reaper_.reap_overdue())
    outcome = attempt(pending, now);
  if (std::optional<Reply> reply = settle(pending, std::move(outcome), now))
    return *std::move(reply);
  return enqueue(std::move(pending));
}

// A job waits for one size, the latest. That may be a repeat, whose first connection is not yet
// known to be broken. An earlier call gets here late if it comes back from the verifier.
Response Resizer::enqueue(Pending pending) {
  const GrantNumber grant = pending.grant;
  if (const auto other = waiting_.find(grant); other != waiting_.end()) {
    if (other->second.arrival.since_boot > pending.arrival.since_boot) return replaced_reply();
    replaced_.insert(other->second.ticket);
    remove(grant);
  }
  waiting_.emplace(grant, std::move(pending));
  events_.emit(&Subscriber::on_notice);
  return Queued{};
}

void Resizer::remove(GrantNumber grant) {
  if (const std::optional<Turn> turn = waiting_.extract(grant).mapped().turn) due_.erase(*turn);
  events_.emit(&Subscriber::on_notice);
}

void Resizer::make_due(GrantNumber grant) {
  const auto found = waiting_.find(grant);
  if (found == waiting_.end() || found->second.turn) return;
  Pending& pending = found->second;
  due_.insert(pending.turn.emplace(slice_, pending.arrival.since_boot, grant));
}

OrRefusal<Plan> Resizer::plan_for(const Pending& pending, Moment now) const {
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
  spec->given = job->spec->given;

  OrRefusal<Plan> planned = plan(ledger_, site_, Resizing{job->grant, *std::move(spec)}, now);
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

OrRefusal<Reply> Resizer::attempt(const Pending& pending, Moment now) {
  BINDD_ASSIGN(Plan planned, plan_for(pending, now));
  const Result<> committed = committer_.commit(std::move(planned));
  // A child that has only masks lies in its parent's cgroup, and went along with that.
  for (const GrantNumber child : ledger_.descendants_of(pending.grant))
    (void)committer_.confine(ledger_.at(child));
  BINDD_TRY(committed);
  return to_reply(Answers(ledger_, site_, now).grant(pending.grant, backends_.tracker));
}

std::optional<Reply> Resizer::settle(Pending& pending, OrRefusal<Reply> outcome, Moment now) const {
  if (outcome) return *std::move(outcome);
  Refusal& refusal = pending.refusal = outcome.error();
  if (pending.call.wait && refusal.waiting != Waiting::kCannotHelp) {
    if (now.since_boot < pending.deadline()) {
      pending.alarm = pending.call.timeout ? std::optional(pending.deadline()) : std::nullopt;
      if (refusal.waiting == Waiting::kOnVerifier)
        pending.alarm = std::min(pending.deadline(), now.since_boot + kAskVerifierAgainAfter);
      return std::nullopt;
    }
    refusal.message = fmt::format("timed out after {}: {}", format_duration(*pending.call.timeout),
                                  refusal.message);
  }
  return to_reply(refusal);
}

void Resizer::serve(Moment now, Moment cutoff, const std::function<bool(Ticket)>& has_left,
                    const HasTime& has_time, std::vector<LateAnswer>& answers) {
  for (const Ticket ticket : std::exchange(replaced_, {}))
    answers.push_back({ticket, replaced_reply()});
  for (const auto& [grant, pending] : waiting_) {
    if (pending.alarm.value_or(INT64_MAX) <= now.since_boot) make_due(grant);
  }
  // Gives true for one that leaves.
  const auto serve_one = [&](Pending& pending) {
    if (has_left(pending.ticket)) return true;
    const bool needs_verifier =
        pending.refusal.waiting == Waiting::kOnVerifier || needs_ruling(site_.config(), pending);
    std::optional<Reply> reply;
    if (!needs_verifier || !ledger_.find(pending.grant)) {
      reply = settle(pending, attempt(pending, now), now);
      if (!reply) return false;
    }
    answers.push_back({pending.ticket, std::move(reply)});
    return true;
  };
  for (auto next = due_.begin(); next != due_.end();) {
    const Turn turn = *next++;
    const auto [slice, arrival, grant] = turn;
    if (arrival > cutoff.since_boot) continue;
    Pending& pending = waiting_.at(grant);
    due_.erase(turn);
    pending.turn.reset();
    if (serve_one(pending)) remove(grant);
    if (!has_time()) {
      ++slice_;
      return;
    }
    next = due_.upper_bound(turn);
  }
}

void Resizer::cancel(Ticket ticket) {
  replaced_.erase(ticket);
  const auto found = std::ranges::find_if(
      waiting_, [&](const auto& entry) { return entry.second.ticket == ticket; });
  if (found != waiting_.end()) remove(found->first);
}

std::optional<Milliseconds> Resizer::next_alarm() const {
  std::optional<Milliseconds> next;
  for (const auto& [grant, pending] : waiting_) {
    if (pending.alarm) next = std::min(next.value_or(INT64_MAX), *pending.alarm);
  }
  return next;
}

void Resizer::list_waiters(Moment now, std::vector<WaiterInfo>& waiters) const {
  for (const auto& [grant, pending] : waiting_) {
    const Binding* job = ledger_.find(grant);
    if (!job) continue;
    const Request request = *ask_after(*job, pending.call, site_.config()).request;
    const Holding* above = ledger_.find_holding(job->drawn_from());
    waiters.push_back({job->key.id, job->owner, binding_word(request), request.slots,
                       now.wall_at(pending.arrival) / 1000, above ? above->key.id : ""});
  }
}

void Resizer::on_binding(const Event& event, const Binding& binding) {
  if (waiting_.empty() || event.kind == Event::Kind::kGranted) return;
  if (event.kind == Event::Kind::kProcessesChanged) {
    for (const Binding* job = &binding; job; job = ledger_.find(job->parent)) {
      if (job->request().instance != Instance::kSet) make_due(job->grant);
    }
    return;
  }
  // It concerns the binding's parent, its descendants, and all that draw from the same pool.
  make_due(binding.parent);
  for (const GrantNumber descendant : ledger_.descendants_of(binding.grant)) make_due(descendant);
  for (const auto& [grant, pending] : waiting_) {
    if (pending.parent == binding.parent ||
        (event.is_ending() && pending.refusal.waiting == Waiting::kOnVerifier)) {
      make_due(grant);
    }
  }
}

void Resizer::on_site() {
  for (const auto& [grant, pending] : waiting_) make_due(grant);
}

}  // namespace bindd
