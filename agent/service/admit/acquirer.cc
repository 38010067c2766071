#include "agent/service/admit/acquirer.h"

#include <memory>

#include "agent/enforce/descriptor_quota.h"
#include "agent/service/admit/attachment.h"
#include "agent/service/admit/authorize.h"
#include "agent/service/admit/draft.h"
#include "agent/service/report/answers.h"
#include "agent/service/report/queries.h"

namespace bindd {
namespace {

// "sweep", or else "sweep.2", and so on.
Result<std::string> unused_id(const Ledger& ledger, JobKey key, const std::string& stem) {
  key.id = stem;
  for (int again = 2; ledger.find(key) || ledger.find_reservation(key); ++again)
    key.id = fmt::format("{}.{}", stem, again);
  BINDD_TRY(
      check_job_id(key.id).context("-job: the id is taken, and too long for a suffix such as .2"));
  return key.id;
}

// Being left unbound is a refusal too, though a quiet one.
bool lacks_room(const OrRefusal<Plan>& planned) {
  if (!planned) return planned.error().kind == ErrorKind::kBusy;
  const UnboundCause cause = planned->change.put.front().unbound.cause;
  return cause == UnboundCause::kImplicitDoesNotFit || cause == UnboundCause::kWouldBeRefused;
}

}  // namespace

Response Acquirer::acquire(const CallContext& context, AcquireCall&& call, Moment now) {
  if (call.run && !context.caller.process) {
    return to_reply(Error{ErrorKind::kEnforcement,
                          "the agent cannot see the calling process, which has ended or is in "
                          "another pid namespace"});
  }
  Pending asked{{context, std::move(call)}};
  if (asked.call.wait) asked.place = queue_.place_for(asked, asked.call.priority);
  OrRefusal<Response> response = admit(asked, now);
  if (response) return *std::move(response);
  if (must_wait_for_walk(response.error())) return Postponed{};
  Waiter waiter(asked.contender(), asked, asked.call.timeout);
  waiter.job = {asked.job(), asked.call.source, asked.caller.uid};
  waiter.refusal = response.error();
  if (!asked.call.wait || waiter.refusal.waiting == Waiting::kCannotHelp)
    return queue_.turn_away(waiter, waiter.refusal);
  waiter.binding = binding_word(*asked.call.request);
  waiter.slots = asked.call.request->slots;
  const auto kept = std::make_shared<const Pending>(asked);
  waiter.draft = [this, kept](Moment later) {
    return draft_binding(ledger_, site_, kept->caller, kept->call, kept->above, kept->ruling,
                         later);
  };
  if (const OrRefusal<Done> may_wait = restraint_.check_may_wait(waiter, now); !may_wait)
    return queue_.turn_away(waiter, may_wait.error());
  waiter.retry = [this, kept](Moment later) { return retry(*kept, later); };
  queue_.add(std::move(waiter), now);
  return Queued{asked.anchor.process};
}

OrRefusal<Response> Acquirer::admit(Pending& asked, Moment now) {
  const AcquireCall& call = asked.call;
  BINDD_TRY(find_anchor(asked));
  BINDD_ASSIGN(const GrantNumber existing, join_existing(asked));
  if (existing != kNoGrant) return grant_reply(asked, existing, now);

  BINDD_ASSIGN(asked.above, find_parent(ledger_, asked.caller, call));
  BINDD_TRY(check_standing(asked));
  if (call.pid && !asked.caller.privileged) BINDD_TRY(check_quota());
  if (needs_ruling(site_.config(), asked)) {
    Result<Response> question =
        question_for(AcquireCall::kMethod, ledger_, site_, asked.caller, call, now);
    if (!question) return Refusal{question.error(), Stage::kPolicy};
    return *std::move(question);
  }

  return grant(asked, plan_after_reaping(asked, now), now);
}

OrRefusal<Response> Acquirer::retry(const Pending& asked, Moment now) {
  // Another call may have made the job meanwhile.
  BINDD_ASSIGN(const GrantNumber existing, join_existing(asked));
  if (existing != kNoGrant) return grant_reply(asked, existing, now);
  BINDD_TRY(check_standing(asked));
  if (needs_ruling(site_.config(), asked)) return Response(Question{});
  return grant(asked, plan_in_turn(asked, now), now);
}

Result<> Acquirer::find_anchor(Acquisition& asked) const {
  asked.anchor.cgroup = asked.call.cgroup;
  if (!asked.call.pid) return Done{};
  BINDD_ASSIGN(asked.anchor.process, backends_.tracker.identify(*asked.call.pid).context("-pid"));
  return Done{};
}

// While a call waits, its parent may end, and the site may change its rules.
Result<> Acquirer::check_standing(const Acquisition& asked) const {
  const Binding* parent = ledger_.find(asked.above);
  if (asked.above != kNoGrant &&
      (!ledger_.find_holding(asked.above) || (parent && parent->is_lingering()))) {
    return Error{ErrorKind::kNotFound, "-parent: the parent binding has ended"};
  }
  return check_may_acquire(ledger_, site_.config(), asked.caller, asked.call, asked.above);
}

Result<GrantNumber> Acquirer::join_existing(const Acquisition& asked) {
  reaper_.reap_named(asked.call.job);
  BINDD_ASSIGN(const GrantNumber grant, find_existing(ledger_, site_.config(), asked));
  if (grant == kNoGrant) return grant;
  if (!asked.call.run) {
    keep_receipt(committer_, asked, grant);
    return grant;
  }

  BINDD_ASSIGN(const Binding* binding, binding_to_join(ledger_, asked.caller, grant));
  Plan planned;
  if (asked.call.rank && binding->lifetime.awaited.contains(*asked.call.slot)) {
    planned.change.turnovers.emplace_back(Turnover{grant}).arrived.insert(*asked.call.slot);
  }
  BINDD_TRY(commit(asked, *binding, planned));
  return grant;
}

OrRefusal<Plan> Acquirer::plan_for(const Pending& asked, Moment now, const Resources* kept) {
  BINDD_ASSIGN(Binding && draft, draft_binding(ledger_, site_, asked.caller, asked.call,
                                               asked.above, asked.ruling, now));
  draft.lifetime.anchor = asked.anchor;
  if (asked.place) draft.queued = now.since_boot - asked.place->arrival;
  const Binding* namesake = ledger_.find(draft.key);
  if (namesake && draft.attempt > namesake->attempt) {
    BINDD_TRY(reaper_.end_on_request({namesake->grant, EndCause::kReplaced}));
  } else if (namesake || draft.key.id.empty()) {
    BINDD_ASSIGN(draft.key.id, unused_id(ledger_, draft.key, asked.job()));
  }
  if (kept) {
    return plan(
        ledger_, site_,
        NewBinding{.draft = std::move(draft), .also_busy = *kept, .reason = Reason::kUnwanted},
        now);
  }
  return plan(ledger_, site_, NewBinding{.draft = std::move(draft), .would_wait = asked.call.wait},
              now);
}

OrRefusal<Plan> Acquirer::plan_in_turn(const Pending& asked, Moment now) {
  OrRefusal<Plan> planned = plan_for(asked, now);
  if (planned && restraint_.concerns(asked.contender())) {
    planned = restraint_.apply(*std::move(planned), asked.contender(), now,
                               [&](const Resources& kept) { return plan_for(asked, now, &kept); });
  }
  return planned;
}

// Bindings that should have ended are reclaimed before any refusal.
OrRefusal<Plan> Acquirer::plan_after_reaping(const Pending& asked, Moment now) {
  OrRefusal<Plan> planned = plan_in_turn(asked, now);
  if (!lacks_room(planned) || !reaper_.reap_overdue()) return planned;
  BINDD_TRY(check_standing(asked));
  return plan_in_turn(asked, now);
}

// `binding` may lie in the plan.
Result<> Acquirer::commit(const Acquisition& asked, const Binding& binding, Plan& planned) {
  const GrantNumber grant = binding.grant;
  if (asked.call.run) {
    BINDD_TRY(add_attachment(planned, ledger_, backends_, asked.caller, binding,
                             {.process = *asked.caller.process, .options = {.is_caller = true}},
                             asked.call.slot));
  }
  return committer_.commit(with_receipt(std::move(planned), asked, grant));
}

OrRefusal<Response> Acquirer::grant(const Acquisition& asked, OrRefusal<Plan> planned, Moment now) {
  BINDD_TRY(planned);
  const GrantNumber number = planned->change.put.front().grant;
  BINDD_TRY(commit(asked, planned->change.put.front(), *planned));
  return grant_reply(asked, number, now);
}

Response Acquirer::grant_reply(const Acquisition& asked, GrantNumber grant, Moment now) {
  const AcquireCall& call = asked.call;
  const Answers answers(ledger_, site_, now);
  Grant answer = call.brief ? answers.brief_grant(grant, backends_.tracker, *call.slot, launches_)
                            : answers.grant(grant, backends_.tracker, call.slot);
  if (!call.brief && (call.slot || call.detail || !answer.gpus.empty())) {
    answers.add_detail(answer, call.slot);
  } else if (!call.brief) {
    answers.add_gpus(answer);
  }
  if (call.run) answer.ignored = ignored_by(ledger_.at(grant), call);
  return to_reply(answer);
}

}  // namespace bindd
