#include "agent/service/admit/acquirer.h"

#include "agent/enforce/descriptor_quota.h"
#include "agent/service/admit/attachment.h"
#include "agent/service/admit/authorize.h"
#include "agent/service/admit/draft.h"
#include "agent/service/admit/naming.h"
#include "agent/service/admit/repeats.h"
#include "agent/service/report/queries.h"

namespace bindd {
namespace {

// A process that execs another `run` keeps its pid, and a pid may be reused while its job lives.
std::string unused_id(const Ledger& ledger, JobKey key, const std::string& stem) {
  key.id = stem;
  for (int again = 2; ledger.find(key); ++again) key.id = fmt::format("{}.{}", stem, again);
  return key.id;
}

// Being left unbound is a refusal too, though a quiet one.
bool lacks_room(const OrRefusal<Plan>& planned) {
  if (!planned) return planned.error().kind == ErrorKind::kBusy;
  const UnboundCause cause = planned->change.put.front().unbound.cause;
  return cause == UnboundCause::kImplicitDoesNotFit || cause == UnboundCause::kWouldBeRefused;
}

}  // namespace

Response Acquirer::acquire(const CallContext& context, AcquireCall call, Moment now) {
  if (call.run && !context.caller.process) {
    return to_reply(Error{ErrorKind::kEnforcement, "the agent cannot see the calling process"});
  }
  Waiter waiter{context, std::move(call)};
  OrRefusal<Response> response = admit(waiter, now);
  if (response) return *std::move(response);
  if (!waiter.call.wait || response.error().waiting == Waiting::kCannotHelp)
    return turn_away(waiter, response.error());
  waiter.refusal = response.error();
  const Queued queued{waiter.anchor.process};
  queue_.add(std::move(waiter), now);
  return queued;
}

OrRefusal<Response> Acquirer::admit(Waiter& waiter, Moment now) {
  const AcquireCall& call = waiter.call;
  BINDD_TRY(find_anchor(waiter));
  BINDD_ASSIGN(const GrantNumber existing, join_existing(waiter));
  if (existing != kNoGrant) return Response(grant_reply(waiter, existing, now));

  BINDD_ASSIGN(waiter.above, find_parent(ledger_, waiter.caller, call));
  BINDD_TRY(check_standing(waiter));
  if (call.pid && !waiter.caller.privileged) BINDD_TRY(check_quota());
  if (needs_ruling(site_.config(), waiter)) {
    Result<Question> question =
        question_for(AcquireCall::kMethod, ledger_, site_, waiter.caller, call, now);
    if (!question) return Refusal{question.error(), Stage::kPolicy};
    return Response(*std::move(question));
  }

  const bool is_held_up = call.wait && queue_.is_held_up(waiter);
  OrRefusal<Plan> planned = is_held_up ? plan_for(waiter, now) : plan_after_reaping(waiter, now);
  if (is_held_up && planned && planned->change.put.front().is_bound()) {
    return Refusal{
        {ErrorKind::kBusy, "earlier requests are waiting"}, Stage::kPolicy, Waiting::kWillHelp};
  }
  BINDD_ASSIGN(const GrantNumber grant, commit(waiter, std::move(planned)));
  return Response(grant_reply(waiter, grant, now));
}

Result<> Acquirer::find_anchor(Waiter& waiter) const {
  waiter.anchor.cgroup = waiter.call.cgroup;
  if (!waiter.call.pid) return Done{};
  BINDD_ASSIGN(waiter.anchor.process, backends_.tracker.identify(*waiter.call.pid).context("-pid"));
  return Done{};
}

// While a call waits, its parent may end, and the site may change its rules.
Result<> Acquirer::check_standing(const Waiter& waiter) const {
  const Binding* parent = ledger_.find(waiter.above);
  if (waiter.above != kNoGrant &&
      (!ledger_.find_holding(waiter.above) || (parent && parent->is_lingering()))) {
    return Error{ErrorKind::kNotFound, "-parent: that binding has ended"};
  }
  return check_may_acquire(ledger_, site_.config(), waiter.caller, waiter.call, waiter.above);
}

Result<GrantNumber> Acquirer::join_existing(const Waiter& waiter) {
  reaper_.reap_named(waiter.call.job);
  BINDD_ASSIGN(const GrantNumber grant, find_existing(ledger_, site_.config(), waiter));
  if (grant == kNoGrant || !waiter.call.run) return grant;

  BINDD_ASSIGN(const Binding* binding, binding_to_join(ledger_, waiter.caller, grant));
  Plan planned;
  if (waiter.call.rank && binding->lifetime.awaited.contains(*waiter.call.slot)) {
    planned.change.put.emplace_back(*binding).lifetime.note_arrival(*waiter.call.slot);
  }
  BINDD_TRY(add_attachment(planned, ledger_, backends_, waiter.caller, *binding,
                           {.process = *waiter.caller.process, .options = {.is_caller = true}},
                           waiter.call.slot));
  BINDD_TRY(committer_.commit(std::move(planned)));
  return grant;
}

OrRefusal<Plan> Acquirer::plan_for(const Waiter& waiter, Moment now) {
  BINDD_ASSIGN(Binding draft, draft_binding(ledger_, site_, waiter.caller, waiter.call,
                                            waiter.above, waiter.ruling, now));
  draft.lifetime.anchor = waiter.anchor;
  if (waiter.call.wait) draft.queued = now - waiter.arrival;
  if (draft.key.id.empty()) {
    draft.key.id = unused_id(ledger_, draft.key, waiter.job());
  } else if (const Binding* earlier = ledger_.find(draft.key)) {
    BINDD_TRY(reaper_.end_on_request({earlier->grant, EndCause::kReplaced}));
  }
  return plan(ledger_, site_, NewBinding{.draft = std::move(draft), .would_wait = waiter.call.wait},
              now);
}

// Bindings that should have ended are reclaimed before any refusal.
OrRefusal<Plan> Acquirer::plan_after_reaping(const Waiter& waiter, Moment now) {
  OrRefusal<Plan> planned = plan_for(waiter, now);
  if (!lacks_room(planned) || !reaper_.reap_overdue()) return planned;
  BINDD_TRY(check_standing(waiter));
  return plan_for(waiter, now);
}

OrRefusal<GrantNumber> Acquirer::commit(const Waiter& waiter, OrRefusal<Plan> planned) {
  BINDD_TRY(planned);
  const Binding& binding = planned->change.put.front();
  const GrantNumber grant = binding.grant;
  if (waiter.call.run) {
    BINDD_TRY(add_attachment(*planned, ledger_, backends_, waiter.caller, binding,
                             {.process = *waiter.caller.process, .options = {.is_caller = true}},
                             waiter.call.slot));
  }
  // With no id to go by, a repeat would pass for a nested `run`.
  if (waiter.call.job.empty() && waiter.id != 0)
    planned->change.receipts.push_back({waiter.caller.uid, waiter.id, grant});
  BINDD_TRY(committer_.commit(*std::move(planned)));
  return grant;
}

std::vector<LateAnswer> Acquirer::serve_waiters(Moment now,
                                                const std::function<bool(Ticket)>& has_left,
                                                const HasTime& has_time) {
  std::vector<LateAnswer> answers;
  if (queue_.has_alarm_due(now)) reaper_.reap_overdue();
  const auto try_waiter = [&](Waiter& waiter, bool is_first) {
    if (has_left(waiter.ticket)) return true;
    std::optional<LateAnswer> answer = serve(waiter, is_first, now);
    if (!answer) return false;
    answers.push_back(*std::move(answer));
    return true;
  };
  queue_.serve(now, std::ref(try_waiter), has_time);
  return answers;
}

std::optional<LateAnswer> Acquirer::serve(Waiter& waiter, bool is_first, Moment now) {
  // Another call may have made the job meanwhile.
  const Result<GrantNumber> existing = join_existing(waiter);
  if (!existing) return LateAnswer{waiter.ticket, turn_away(waiter, {existing.error()})};
  if (*existing != kNoGrant) return LateAnswer{waiter.ticket, grant_reply(waiter, *existing, now)};

  const bool is_late = waiter.deadline().value_or(INT64_MAX) <= now.since_boot;
  if (is_first) {
    const Result<> allowed = check_standing(waiter);
    if (!allowed) return LateAnswer{waiter.ticket, turn_away(waiter, {allowed.error()})};
    if (needs_ruling(site_.config(), waiter)) return LateAnswer{waiter.ticket};

    const OrRefusal<GrantNumber> grant = commit(waiter, plan_for(waiter, now));
    if (grant) return LateAnswer{waiter.ticket, grant_reply(waiter, *grant, now)};
    waiter.refusal = grant.error();
    if (waiter.refusal.waiting == Waiting::kCannotHelp)
      return LateAnswer{waiter.ticket, turn_away(waiter, waiter.refusal)};
  }
  if (is_late) {
    waiter.refusal.message = fmt::format(
        "timed out after {}: {}", format_duration(*waiter.call.timeout), waiter.refusal.message);
    return LateAnswer{waiter.ticket, turn_away(waiter, waiter.refusal)};
  }
  if (waiter.needs_new_ruling) return LateAnswer{waiter.ticket};
  return std::nullopt;
}

Reply Acquirer::grant_reply(const Waiter& waiter, GrantNumber grant, Moment now) const {
  const AcquireCall& call = waiter.call;
  const Answers answers(ledger_, site_, now);
  Grant answer = answers.grant(grant, backends_.tracker, call.slot);
  if (call.rank && !call.detail) {
    answers.add_detail_of_rank(answer, *call.slot);
  } else if (call.slot || call.detail || !answer.gpus.empty()) {
    answers.add_detail(answer, call.slot);
  }
  if (call.run) answer.ignored = ignored_by(ledger_.at(grant), call);
  return to_reply(answer);
}

Reply Acquirer::turn_away(const Waiter& waiter, const Refusal& refusal) const {
  const AcquireCall& call = waiter.call;
  events_.emit(&Subscriber::on_refusal, JobKey{waiter.job(), call.source, waiter.caller.uid},
               call.uid.value_or(waiter.caller.uid), refusal);
  return to_reply(refusal);
}

}  // namespace bindd
