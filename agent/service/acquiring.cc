// Acquire, and the queue of those who wait.
#include <algorithm>

#include "agent/base/text.h"
#include "agent/service/choice.h"
#include "agent/service/naming.h"
#include "agent/service/parameters.h"
#include "agent/service/policy.h"
#include "agent/service/service.h"

namespace bindd {
namespace {

constexpr Milliseconds kVerifyAgainAfter = 10'000;

}  // namespace

Result<Outcome> Service::acquire(const Call& call, Now now) {
  Result<AcquireOrder> read =
      read_acquire(call.parameters, call.caller, site_.config(), keeper_.tracker());
  if (!read) {
    stats_.count_failure(read.error(), Stage::kValidation);
    return read.error();
  }
  Waiter waiter{
      .ticket = call.ticket, .call = *std::move(read), .arrival = call.arrival.value_or(now)};
  waiter.call.verdict = call.verdict;
  if (waiter.call.timeout) waiter.deadline = waiter.arrival.since_boot + *waiter.call.timeout;
  Result<Outcome> outcome = admit(waiter, now);
  return outcome ? *std::move(outcome) : turn_away(waiter, outcome.error());
}

Result<Outcome> Service::admit(Waiter& waiter, Now now) {
  const AcquireOrder& call = waiter.call;
  keeper_.reclaim_reported();
  BINDD_ASSIGN(const Binding* existing, join_existing(call));
  if (existing) return grant_reply(*existing, now);

  BINDD_ASSIGN(waiter.parent, admission_.find_parent(call));
  BINDD_TRY(admission_.check_may_acquire(call, waiter.parent));
  waiter.stage = Stage::kPolicy;
  BINDD_ASSIGN(std::optional<Question> question, question_for(call, "Acquire", now));
  if (question) return Outcome(*std::move(question));

  const Result<const Binding*> granted = commit(waiter, place_newcomer(waiter, now), now);
  if (granted) return grant_reply(**granted, now);
  if (!call.wait || waiter.reason.empty()) return granted.error();

  // The verifier may have kept it for longer than those who came after it.
  const auto ahead = std::find_if(waiters_.rbegin(), waiters_.rend(), [&](const Waiter& other) {
    return other.arrival.since_boot <= waiter.arrival.since_boot;
  });
  // One more changes nothing for the others.
  if (served_at_ == changes()) ++*served_at_;
  ++own_changes_;
  waiters_.insert(ahead.base(), waiter);
  return Outcome(Queued{});
}

Result<const Binding*> Service::join_existing(const AcquireOrder& call) {
  BINDD_ASSIGN(const Binding* existing, admission_.find_existing(call));
  if (existing && call.run) {
    BINDD_TRY(admission_.attach(call.caller, existing->grant, *call.caller.process, call.slot,
                                {.is_caller = true}));
  }
  return existing;
}

bool Service::is_orphan(const Waiter& waiter) const {
  const Binding* parent = ledger().find(waiter.parent);
  return waiter.parent != kNoParent && (!parent || parent->ended);
}

bool Service::has_lost_anchor(const Waiter& waiter) const {
  const std::optional<ProcessId>& anchor = waiter.call.anchor.process;
  if (!anchor) return false;
  const Result<ProcessId> live = keeper_.tracker().identify(anchor->pid);
  return !live || *live != *anchor;
}

// Sets the waiter's `reason` exactly when waiting could help.
Result<Binding> Service::try_place(Waiter& waiter, bool held_up, Now now) {
  waiter.reason.clear();
  waiter.stage = Stage::kPolicy;
  if (is_orphan(waiter)) return Error{ErrorKind::kNotFound, "-parent: that binding has ended"};
  if (has_lost_anchor(waiter)) return Error{ErrorKind::kNotFound, "-pid: that process has ended"};
  Result<Binding> drafted = admission_.draft(waiter.call, waiter.parent, now);
  if (!drafted && waiter.call.wait && drafted.error().kind == ErrorKind::kBusy) {
    waiter.reason = drafted.error().message;
    if (!waiter.verify_at) {
      waiter.verify_at = now.since_boot + kVerifyAgainAfter;
      waiter.releases_seen = keeper_.releases();
    }
  }
  BINDD_ASSIGN(Binding draft, std::move(drafted));
  if (const Binding* earlier = ledger().find(draft.key)) {
    keeper_.end(earlier->grant, "a later attempt replaces it");
  }

  const Arena arena = Arena::for_job(site_, ledger(), draft, now.wall);
  Result<> settled = admission_.settle(draft, arena, now, waiter.stage);
  if (settled && held_up && draft.is_bound()) {
    settled = Error{ErrorKind::kBusy, "earlier requests are waiting"};
  }
  if (settled) return draft;
  if (waiter.call.wait && settled.error().kind == ErrorKind::kBusy) {
    Stage ignored{};
    waiter.reason = settled.error().message;
    waiter.holds_up_queue =
        static_cast<bool>(choose_cpus(arena.idle(), site_.config(), draft, ignored));
  }
  return settled.error();
}

// Bindings that should have ended are reclaimed before any refusal.
Result<Binding> Service::place_newcomer(Waiter& waiter, Now now) {
  const bool held_up =
      waiter.call.wait && std::any_of(waiters_.begin(), waiters_.end(), [&](const Waiter& ahead) {
        return ahead.parent == waiter.parent && ahead.holds_up_queue &&
               ahead.arrival.since_boot <= waiter.arrival.since_boot && !has_lost_anchor(ahead);
      });
  Result<Binding> draft = try_place(waiter, held_up, now);
  // Being left unbound is a refusal too, though a quiet one.
  const bool is_refused = draft ? draft->cpus.empty() && !draft->unbound.empty()
                                : draft.error().kind == ErrorKind::kBusy;
  if (!is_refused || held_up) return draft;
  const uint64_t before = keeper_.changes();
  keeper_.reclaim_all();
  if (keeper_.changes() == before) return draft;
  return try_place(waiter, held_up, now);
}

Result<const Binding*> Service::commit(Waiter& waiter, Result<Binding> draft, Now now) {
  if (!draft) return draft.error();
  waiter.stage = Stage::kValidation;
  BINDD_ASSIGN(const Binding* binding, admission_.commit(waiter.call, *std::move(draft), now));
  stats_.count_grant();
  return binding;
}

std::optional<Reply> Service::serve(Waiter& waiter, HeldUp& held_up, Now now) {
  // Another call may have made the job meanwhile.
  Result<const Binding*> binding = join_existing(waiter.call);
  if (!binding) return turn_away(waiter, binding.error());
  if (!*binding && (is_orphan(waiter) || !held_up.contains(waiter.parent))) {
    binding = commit(waiter, try_place(waiter, false, now), now);
    if (!binding && waiter.reason.empty()) return turn_away(waiter, binding.error());
  }
  if (binding && *binding) return Reply{answers(now).grant(**binding)};

  if (waiter.deadline && *waiter.deadline <= now.since_boot) {
    return turn_away(waiter, {ErrorKind::kBusy,
                              fmt::format("timed out after {}: {}",
                                          format_duration(*waiter.call.timeout), waiter.reason)});
  }
  if (waiter.holds_up_queue) held_up.insert(waiter.parent);
  return std::nullopt;
}

Reply Service::turn_away(const Waiter& waiter, const Error& error) {
  const AcquireOrder& call = waiter.call;
  stats_.count_failure(error, waiter.stage);
  JobKey key = key_of(call);
  key.id = shown_id(call);
  const std::string_view kind = error.kind == ErrorKind::kBusy    ? "busy"
                                : error.kind == ErrorKind::kNever ? "never"
                                                                  : "error";
  keeper_.log(
      Severity::kInfo,
      fmt::format("refused {}: {}: {}", log_fields(key, call.owner.value_or(call.caller.uid), {}),
                  kind, error.message));
  return to_reply(error);
}

Result<std::optional<Question>> Service::question_for(const RequestCall& call,
                                                      std::string_view method, Now now) const {
  const Config& config = site_.config();
  if (!config.verifier || !config.enabled || call.verdict) return std::optional<Question>();
  BINDD_ASSIGN(const ShapedRequest shaped, fill_gaps(config, call.ask.request));
  json::object question = answers(now).map();
  question["method"] = method;
  question["job"] = call.job.id;
  question["source"] = call.job.source.value_or("");
  const uid_t owner = call.owner.value_or(call.caller.uid);
  question["uid"] = owner;
  question["implicit"] = call.ask.implicit;
  question["request"] = to_json(shaped.request);
  return std::optional(Question{owner, json::serialize(question) + '\n'});
}

}  // namespace bindd
