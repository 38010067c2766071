#include "agent/service/queue/wait_queue.h"

#include <algorithm>
#include <string_view>
#include <utility>

#include "agent/base/text.h"
#include "agent/enforce/pause.h"
#include "agent/service/admit/naming.h"
#include "agent/service/admit/repeats.h"

namespace bindd {
namespace {

// A verifier that said "busy" is asked again after this time, or when a holding ends.
constexpr Milliseconds kVerifyAgainAfter = 10'000;
// A client sends its call again within a tenth of a second, unless the host is overloaded.
constexpr Milliseconds kTimeToComeBack = 5'000;
constexpr Milliseconds kBetweenLooks = 1'000;
constexpr Milliseconds kMoreForEachStoppedWaiter = 5;

std::optional<Milliseconds> deadline_of(const Waiter& waiter) {
  if (!waiter.timeout) return std::nullopt;
  return waiter.sent.since_boot + *waiter.timeout;
}

bool is_process_stopped(const std::optional<ProcessId>& process) {
  const std::optional<ProcessStat> stat = process ? find_process(*process) : std::nullopt;
  return stat && stat->state == 'T';
}

}  // namespace

void WaitQueue::recover(ProcessTracker& tracker, Moment now) {
  places_.load([&](const SavedPlace& saved) {
    const Result<ProcessId> live = tracker.identify(saved.process.pid);
    return live && *live == saved.process &&
           ledger_.grant_of_call(saved.caller, saved.call) == kNoGrant;
  });
  for (auto& [key, saved] : places_.all()) {
    next_number_ = std::max(next_number_, saved.place.number + 1);
    saved.is_awaited = !is_process_stopped(saved.process);
    if (!saved.is_awaited) continue;
    busy_line(saved.above).await_absentees(1);
    awaiting_until_ = now.since_boot + kTimeToComeBack;
  }
}

void WaitQueue::stop_awaiting(SavedPlace& saved) {
  if (!std::exchange(saved.is_awaited, false)) return;
  busy_line(saved.above).await_absentees(-1);
  drop_if_empty(saved.above);
  const auto is_awaited = [](const auto& entry) { return entry.second.is_awaited; };
  if (std::ranges::none_of(places_.all(), is_awaited)) awaiting_until_.reset();
}

std::vector<const SavedPlace*> WaitQueue::stopped_absentees() const {
  std::vector<const SavedPlace*> absentees;
  for (const auto& [key, saved] : places_.all()) {
    if (saved.ticket == 0 && !saved.is_awaited && is_process_stopped(saved.process))
      absentees.push_back(&saved);
  }
  std::ranges::sort(absentees, {}, &SavedPlace::place);
  return absentees;
}

Place WaitQueue::place_for(const CallContext& context, int priority) {
  SavedPlace* saved = places_.take_back(context);
  if (!saved) return {-priority, context.arrival.since_boot, next_number_++};
  stop_awaiting(*saved);
  if (const auto line = lines_.find(saved->above); line != lines_.end())
    line->second.restore(saved->owner, saved->standing, saved->turns);
  return {-priority, saved->place.arrival, saved->place.number};
}

Line& WaitQueue::busy_line(GrantNumber above) {
  with_work_.insert(above);
  return lines_.try_emplace(above, above, ledger_, site_).first->second;
}

void WaitQueue::drop_if_empty(GrantNumber above) {
  if (!lines_.at(above).is_empty()) return;
  lines_.erase(above);
  with_work_.erase(above);
}

void WaitQueue::add(Waiter newcomer, Moment now) {
  const Ticket ticket = newcomer.ticket;
  Waiter& waiter = waiters_.insert_or_assign(ticket, std::move(newcomer)).first->second;
  waiter.alarm = deadline_of(waiter);
  if (waiter.refusal.waiting == Waiting::kOnVerifier) {
    waiter.alarm = std::min(waiter.alarm.value_or(INT64_MAX), now.since_boot + kVerifyAgainAfter);
    on_verifier_.insert(ticket);
  }
  if (waiter.alarm) alarms_.emplace(*waiter.alarm, ticket);
  by_job_.emplace(waiter.job.id, ticket);

  Line& line = busy_line(waiter.above);
  line.refresh(waiter, now);
  const SavedPlace* saved = places_.find(ticket);
  line.add(waiter, /*is_back=*/saved != nullptr);
  if (saved) line.restore(waiter.owner, saved->standing, saved->turns);
  if (!line.has_work()) with_work_.erase(waiter.above);
  save_place(waiter);
  if (waiter.resized != kNoGrant) keep_latest_resize(waiter);
  events_.emit(&Subscriber::on_notice);
}

// A client can send only a call with an id again.
void WaitQueue::save_place(const Waiter& waiter) {
  if (waiter.call == 0 || !waiter.process) return;
  Line& line = lines_.at(waiter.above);
  places_.save({.caller = waiter.caller,
                .call = waiter.call,
                .process = *waiter.process,
                .job = waiter.job,
                .binding = waiter.binding,
                .slots = waiter.slots,
                .is_resize = waiter.resized != kNoGrant,
                .owner = waiter.owner,
                .above = waiter.above,
                .place = *waiter.place,
                .standing = line.standing_of(waiter.owner),
                .turns = line.turns(),
                .ticket = waiter.ticket});
}

// A job waits for one size. The newcomer may be the earlier call, if it has been to the verifier.
void WaitQueue::keep_latest_resize(Waiter& newcomer) {
  Ticket earlier = newcomer.ticket;
  const auto [latest, is_alone] = resize_of_.emplace(newcomer.resized, earlier);
  if (is_alone) return;
  if (at(latest->second).place->arrival <= newcomer.place->arrival)
    std::swap(earlier, latest->second);
  dismiss(waiters_.at(earlier),
          {ErrorKind::kBusy, "a later resize of this job waits in place of this resize"});
}

void WaitQueue::dismiss(Waiter& waiter, Error error) {
  waiter.dismissal = std::move(error);
  busy_line(waiter.above).note_state(waiter);
  make_due(waiter);
}

void WaitQueue::remove(Ticket ticket) {
  if (const SavedPlace* saved = places_.find(ticket)) places_.forget(*saved);
  leave_line(ticket);
}

void WaitQueue::remove(const CallContext& context) {
  if (SavedPlace* saved = places_.take_back(context)) stop_awaiting(*saved);
  remove(context.ticket);
}

void WaitQueue::leave_line(Ticket ticket) {
  const auto found = waiters_.find(ticket);
  if (found == waiters_.end()) return;
  Waiter& waiter = found->second;
  if (waiter.alarm) alarms_.erase({*waiter.alarm, ticket});
  by_job_.erase({waiter.job.id, ticket});
  for (std::set<Ticket>* tickets : {&on_verifier_, &stopped_, &to_look_at_}) tickets->erase(ticket);
  if (const auto latest = resize_of_.find(waiter.resized);
      latest != resize_of_.end() && latest->second == ticket) {
    resize_of_.erase(latest);
  }

  Line& line = busy_line(waiter.above);
  line.remove(waiter);
  // The user may just have had a turn, which the next agent must know.
  if (const Waiter* next = line.earliest_of(waiter.owner)) {
    const SavedPlace* saved = places_.find(next->ticket);
    if (saved && saved->standing != line.standing_of(waiter.owner)) save_place(*next);
  }
  drop_if_empty(waiter.above);
  waiters_.erase(found);
  if (waiters_.empty()) next_look_.reset();
  events_.emit(&Subscriber::on_notice);
}

Reply WaitQueue::turn_away(const Waiter& waiter, const Refusal& refusal) const {
  if (waiter.resized == kNoGrant)
    events_.emit(&Subscriber::on_refusal, waiter.job, waiter.owner, refusal);
  return to_reply(refusal);
}

std::vector<JobKey> WaitQueue::waiting_as(const std::string& id) const {
  std::vector<JobKey> jobs;
  for (auto named = by_job_.lower_bound({id, 0}); named != by_job_.end() && named->first == id;
       ++named) {
    const Waiter& waiter = at(named->second);
    if (waiter.resized == kNoGrant && !waiter.dismissal) jobs.push_back(waiter.job);
  }
  for (const auto& [key, saved] : places_.all()) {
    if (saved.job.id == id && !saved.is_resize && !waiters_.contains(saved.ticket))
      jobs.push_back(saved.job);
  }
  return jobs;
}

Result<std::optional<Plan>> WaitQueue::cancel(const Caller& caller, const ReleaseCall& call) {
  if (call.grant || (waiters_.empty() && places_.all().empty())) return std::optional<Plan>();
  JobName name = call.job;
  name.creator = name.creator.value_or(caller.uid);
  const Result<GrantNumber> held =
      find_job(ledger_, caller, name, call.force ? Include::kLingering : Include::kLive);
  if (held || held.error().kind != ErrorKind::kNotFound) return std::optional<Plan>();

  std::vector<JobKey> jobs = waiting_as(name.id);
  std::erase_if(jobs,
                [&](const JobKey& job) { return job.source != name.source.value_or(job.source); });
  std::ranges::sort(jobs, {}, [&](const JobKey& job) {
    return std::pair(job.creator != name.creator, std::string_view(job.source));
  });
  if (jobs.empty()) return std::optional<Plan>();
  const JobKey& job = jobs.front();
  const bool is_named = job.creator == name.creator;
  if (!caller.privileged && job.creator != caller.uid &&
      (is_named || (!call.job.creator && ledger_.with_id(job.id).empty()))) {
    return Error{ErrorKind::kDenied, fmt::format("only user {}, who queued job {}, may cancel it",
                                                 job.creator, printable(job.id))};
  }
  if (!is_named) return std::optional<Plan>();
  // A waiter whose retry is paused can no longer be kept from starting.
  if (retried_ && retried_->job == job && retried_->resized == kNoGrant) return walk_is_paused();

  for (auto named = by_job_.lower_bound({job.id, 0});
       named != by_job_.end() && named->first == job.id; ++named) {
    Waiter& waiter = waiters_.at(named->second);
    if (waiter.job != job || waiter.resized != kNoGrant) continue;
    dismiss(waiter, {ErrorKind::kNotFound, fmt::format("user {} released job {} while it waited",
                                                       caller.uid, printable(job.id))});
  }
  // A call that is not here now finds this receipt when it comes back.
  Plan planned{.urgency = Urgency::kFact};
  std::vector<SavedPlace*> away;
  for (auto& [key, saved] : places_.all()) {
    if (saved.job == job && !saved.is_resize && !waiters_.contains(saved.ticket))
      away.push_back(&saved);
  }
  for (SavedPlace* saved : away) {
    planned.change.receipts.push_back({saved->caller, saved->call, kNoOneGrant});
    stop_awaiting(*saved);
    places_.forget(*saved);
  }
  return std::optional(std::move(planned));
}

// A waiter that has stopped since the queue last looked must hold nobody up.
Precedence WaitQueue::precedence_over(const Contender& contender, const Binding& planned,
                                      Moment now) {
  Line& line = lines_.at(contender.above);
  while (true) {
    Precedence precedence = line.precedence_over(contender, planned, now);
    if (precedence.ahead.empty()) return precedence;
    look_again_later(now);
    if (std::ranges::none_of(precedence.ahead, [&](Waiter* ahead) { return look_at(*ahead, now); }))
      return precedence;
  }
}

std::optional<Milliseconds> WaitQueue::next_alarm() const {
  const Milliseconds next =
      std::min({alarms_.empty() ? INT64_MAX : alarms_.begin()->first,
                awaiting_until_.value_or(INT64_MAX), next_look_.value_or(INT64_MAX)});
  return next == INT64_MAX ? std::nullopt : std::optional(next);
}

void WaitQueue::ring_alarms(Moment now) {
  while (!alarms_.empty() && alarms_.begin()->first <= now.since_boot) {
    Waiter& waiter = waiters_.at(alarms_.extract(alarms_.begin()).value().second);
    waiter.needs_new_ruling = on_verifier_.contains(waiter.ticket);
    make_due(waiter);
  }
  if (awaiting_until_.value_or(INT64_MAX) <= now.since_boot) {
    for (auto& [key, saved] : places_.all()) stop_awaiting(saved);
  }
  if (next_look_.value_or(INT64_MAX) <= now.since_boot) {
    next_look_.reset();
    to_look_at_ = stopped_;
    for (const auto& [above, line] : lines_) {
      for (const Ticket ticket : line.holding_up()) to_look_at_.insert(ticket);
    }
    if (!to_look_at_.empty()) look_again_later(now);
  }
}

void WaitQueue::look_again_later(Moment now) {
  if (next_look_) return;
  next_look_ = now.since_boot + kBetweenLooks + kMoreForEachStoppedWaiter * std::ssize(stopped_);
}

bool WaitQueue::look_at(Waiter& waiter, Moment now) {
  if (is_process_stopped(waiter.process) == waiter.is_stopped) return false;
  waiter.is_stopped = !waiter.is_stopped;
  if (waiter.is_stopped) {
    stopped_.insert(waiter.ticket);
    look_again_later(now);
  } else {
    stopped_.erase(waiter.ticket);
    make_due(waiter);  // for the news that it has missed
  }
  busy_line(waiter.above).note_state(waiter);
  events_.emit(&Subscriber::on_notice);
  return true;
}

std::vector<LateAnswer> WaitQueue::serve(Moment now, const HasLeft& has_left,
                                         const HasTime& has_time) {
  if (has_alarm_due(now)) ring_alarms(now);
  while (!to_look_at_.empty()) {
    look_at(waiters_.at(to_look_at_.extract(to_look_at_.begin()).value()), now);
    if (!has_time()) break;
  }
  std::vector<LateAnswer> answers;
  // The lines take turns, so that one job's waiters cannot keep another's waiting.
  while (!with_work_.empty()) {
    const auto next = with_work_.upper_bound(last_served_);
    last_served_ = next == with_work_.end() ? *with_work_.begin() : *next;
    Line& line = lines_.at(last_served_);
    Waiter* waiter = line.next_to_try(now);
    if (!waiter && !line.has_work()) {
      if (!line.holding_up().empty()) look_again_later(now);
      with_work_.erase(last_served_);
      continue;
    }
    if (waiter && has_left(waiter->ticket)) {
      remove(waiter->ticket);
    } else if (auto answer = waiter ? try_again(*waiter, now) : std::nullopt) {
      answer->reply ? remove(answer->ticket) : leave_line(answer->ticket);
      answers.push_back(*std::move(answer));
    }
    if (!has_time()) break;
  }
  return answers;
}

std::optional<LateAnswer> WaitQueue::try_again(Waiter& waiter, Moment now) {
  if (waiter.dismissal) return LateAnswer{waiter.ticket, turn_away(waiter, {*waiter.dismissal})};
  Line& line = lines_.at(waiter.above);
  if (waiter.is_outdated || waiter.has_job_changed) line.refresh(waiter, now);
  look_at(waiter, now);
  Refusal refusal = waiter.refusal;
  if (waiter.is_stopped) {
    refusal.message = kStoppedReason;
  } else {
    retried_ = &waiter;
    OrRefusal<Response> outcome = waiter.retry(now);
    retried_ = nullptr;
    if (outcome && std::holds_alternative<Reply>(*outcome))
      return LateAnswer{waiter.ticket, std::get<Reply>(*std::move(outcome))};
    if (outcome) return LateAnswer{waiter.ticket};
    refusal = outcome.error();
  }
  if (refusal.waiting == Waiting::kCannotHelp)
    return LateAnswer{waiter.ticket, turn_away(waiter, refusal)};
  if (deadline_of(waiter).value_or(INT64_MAX) <= now.since_boot) {
    refusal.message =
        fmt::format("timed out after {}: {}", format_duration(*waiter.timeout), refusal.message);
    return LateAnswer{waiter.ticket, turn_away(waiter, refusal)};
  }
  if (waiter.needs_new_ruling && !waiter.is_stopped) return LateAnswer{waiter.ticket};
  if (!waiter.is_stopped) line.note_refusal(waiter, std::move(refusal), now);
  return std::nullopt;
}

void WaitQueue::note_new_pool(GrantNumber above) {
  if (lines_.contains(above)) busy_line(above).note_new_pool();
}

void WaitQueue::note_holdings_of(uid_t user) {
  if (!site_.config().user_limits.any()) return;
  for (auto& [above, line] : lines_) {
    if (line.note_holdings_of(user)) with_work_.insert(above);
  }
}

Waiter* WaitQueue::resize_of(GrantNumber grant) {
  const auto found = resize_of_.find(grant);
  return found == resize_of_.end() ? nullptr : &waiters_.at(found->second);
}

void WaitQueue::ask_verifier_again() {
  for (const Ticket ticket : on_verifier_) {
    Waiter& waiter = waiters_.at(ticket);
    if (!std::exchange(waiter.needs_new_ruling, true)) make_due(waiter);
  }
}

void WaitQueue::on_binding(const Event& event, const Binding& binding) {
  if (lines_.empty()) return;
  // A job cannot shrink off the CPUs of its children, or of processes that bind themselves.
  if (event.kind == Event::Kind::kProcessesChanged) {
    for (const Binding* job = &binding; job; job = ledger_.find(job->parent)) {
      if (Waiter* resize = job->binds_itself() ? resize_of(job->grant) : nullptr) make_due(*resize);
    }
    return;
  }
  const bool is_new = event.kind == Event::Kind::kGranted;
  const auto note_change = [&](GrantNumber above) {
    if (lines_.contains(above)) busy_line(above).note_change(binding, is_new);
  };
  for (Waiter* resize : {resize_of(binding.grant), resize_of(binding.parent)}) {
    if (!resize) continue;
    resize->has_job_changed = true;
    make_due(*resize);
  }
  note_change(binding.parent);
  if (binding.parent == kNoGrant) {
    for (const auto& [grant, reservation] : ledger_.reservations()) note_change(grant);
  }
  note_new_pool(binding.grant);
  std::set<uid_t> owners = {binding.owner};
  for (const GrantNumber descendant : ledger_.descendants_of(binding.grant)) {
    note_new_pool(descendant);
    owners.insert(ledger_.at(descendant).owner);
  }
  for (const uid_t owner : owners) note_holdings_of(owner);
  if (event.is_ending()) ask_verifier_again();
  if (!is_new) return;
  // The waiters that would make this job can join it now, wherever they stand in line.
  for (auto namesake = by_job_.lower_bound({binding.key.id, 0});
       namesake != by_job_.end() && namesake->first == binding.key.id; ++namesake) {
    make_due(waiters_.at(namesake->second));
  }
}

void WaitQueue::on_reservation(const Event& event, const Reservation& /*reservation*/) {
  on_site();
  if (event.is_ending()) ask_verifier_again();
}

void WaitQueue::on_site() {
  for (const auto& [above, line] : lines_) note_new_pool(above);
}

}  // namespace bindd
