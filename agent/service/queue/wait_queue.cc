#include "agent/service/queue/wait_queue.h"

#include <algorithm>
#include <utility>

namespace bindd {
namespace {

// A verifier that said "busy" is asked again after this time, or when a holding ends.
constexpr Milliseconds kVerifyAgainAfter = 10'000;

std::optional<Milliseconds> deadline_of(const Waiter& waiter) {
  if (!waiter.timeout) return std::nullopt;
  return waiter.arrival.since_boot + *waiter.timeout;
}

}  // namespace

void WaitQueue::Line::file(Place place, const Waiter& waiter) {
  erase(place);
  const Waiting waiting = waiter.refusal.waiting;
  (waiter.resized != kNoGrant      ? resizes
   : waiting == Waiting::kWillHelp ? blocking
   : waiting == Waiting::kMayHelp  ? aside
                                   : asleep)
      .emplace(place, waiter.ticket);
}

void WaitQueue::Line::erase(Place place) {
  for (Waiters* waiters : {&blocking, &aside, &asleep, &resizes}) waiters->erase(place);
}

// A round goes first, so that a waiter whose time is up still gets what has come free.
std::optional<Ticket> WaitQueue::Line::next_to_try() {
  if (!round && due.empty() && std::exchange(needs_round, false)) round = kFront;
  if (!round) return due.empty() ? std::nullopt : std::optional(due.extract(due.begin()).value());

  const Waiters::value_type* next = nullptr;
  for (const Waiters* waiters : {&blocking, &aside, &resizes}) {
    const auto first = waiters->upper_bound(*round);
    if (first == waiters->end() || (waiters != &resizes && holds_up(first->first))) continue;
    if (!next || first->first < next->first) next = &*first;
  }
  round = next ? std::optional(next->first) : std::nullopt;
  return next ? std::optional(next->second) : next_to_try();
}

void WaitQueue::add(Waiter waiter, Moment now) {
  const Ticket ticket = waiter.ticket;
  const Place place = place_of(waiter.arrival);
  ++added_;
  std::optional<Milliseconds> alarm = deadline_of(waiter);
  if (waiter.refusal.waiting == Waiting::kOnVerifier) {
    alarm = std::min(alarm.value_or(INT64_MAX), now.since_boot + kVerifyAgainAfter);
    on_verifier_.insert(ticket);
  }
  if (alarm) alarms_.emplace(*alarm, ticket);
  by_job_.emplace(waiter.job.id, ticket);
  lines_[waiter.above].file(place, waiter);
  const Entry& entry = entries_[ticket] = {std::move(waiter), place, alarm};
  if (entry.waiter.resized != kNoGrant) keep_latest_resize(entry);
  events_.emit(&Subscriber::on_notice);
}

// A job waits for one size. The newcomer may be the earlier call, if it has been to the verifier.
void WaitQueue::keep_latest_resize(const Entry& newcomer) {
  Ticket earlier = newcomer.waiter.ticket;
  const auto [latest, is_alone] = resize_of_.emplace(newcomer.waiter.resized, earlier);
  if (is_alone) return;
  if (at(latest->second).arrival.since_boot <= newcomer.waiter.arrival.since_boot)
    std::swap(earlier, latest->second);
  entries_.at(earlier).waiter.retry = [](bool, Moment) -> OrRefusal<Response> {
    return Error{ErrorKind::kBusy, "a later resize of this job waits in this one's place"};
  };
  make_due(earlier);
}

void WaitQueue::remove(Ticket ticket) {
  const auto node = entries_.extract(ticket);
  if (!node) return;
  const auto& [waiter, place, alarm, needs_new_ruling] = node.mapped();
  if (alarm) alarms_.erase({*alarm, ticket});
  by_job_.erase({waiter.job.id, ticket});
  on_verifier_.erase(ticket);
  if (const auto latest = resize_of_.find(waiter.resized);
      latest != resize_of_.end() && latest->second == ticket) {
    resize_of_.erase(latest);
  }

  Line& line = lines_.at(waiter.above);
  const bool was_head = line.blocking.contains(place) && !line.holds_up(place);
  line.erase(place);
  line.due.erase(ticket);
  if (line.is_dormant() && line.asleep.empty()) {
    lines_.erase(waiter.above);
    with_work_.erase(waiter.above);
  } else if (was_head) {
    stir(waiter.above);
  }
  events_.emit(&Subscriber::on_notice);
}

bool WaitQueue::is_held_up(GrantNumber above, Moment arrival) const {
  const auto line = lines_.find(above);
  return line != lines_.end() && line->second.holds_up(place_of(arrival));
}

Reply WaitQueue::turn_away(const Waiter& waiter, const Refusal& refusal) const {
  if (waiter.resized == kNoGrant)
    events_.emit(&Subscriber::on_refusal, waiter.job, waiter.owner, refusal);
  return to_reply(refusal);
}

std::vector<LateAnswer> WaitQueue::serve(Moment now, const HasLeft& has_left,
                                         const HasTime& has_time) {
  while (has_alarm_due(now)) {
    const Ticket ticket = alarms_.extract(alarms_.begin()).value().second;
    entries_.at(ticket).needs_new_ruling = on_verifier_.contains(ticket);
    make_due(ticket);
  }
  std::vector<LateAnswer> answers;
  // The lines take turns, so that one job's waiters cannot keep another's waiting.
  while (has_work()) {
    const auto next = with_work_.upper_bound(last_served_);
    last_served_ = next == with_work_.end() ? *with_work_.begin() : *next;
    const std::optional<Ticket> ticket = lines_.at(last_served_).next_to_try();
    if (!ticket) {
      with_work_.erase(last_served_);
      continue;
    }
    if (has_left(*ticket)) {
      remove(*ticket);
    } else if (std::optional<LateAnswer> answer = try_again(entries_.at(*ticket), now)) {
      answers.push_back(*std::move(answer));
      remove(*ticket);
    }
    if (!has_time()) break;
  }
  return answers;
}

std::optional<LateAnswer> WaitQueue::try_again(Entry& entry, Moment now) {
  Waiter& waiter = entry.waiter;
  Line& line = lines_.at(waiter.above);
  OrRefusal<Response> outcome = waiter.retry(!line.holds_up(entry.place), now);
  if (outcome && std::holds_alternative<Reply>(*outcome))
    return LateAnswer{waiter.ticket, std::get<Reply>(*std::move(outcome))};
  if (outcome && std::holds_alternative<Question>(*outcome)) return LateAnswer{waiter.ticket};

  Refusal& refusal = waiter.refusal;
  if (!outcome) refusal = outcome.error();
  if (refusal.waiting == Waiting::kCannotHelp)
    return LateAnswer{waiter.ticket, turn_away(waiter, refusal)};
  if (deadline_of(waiter).value_or(INT64_MAX) <= now.since_boot) {
    refusal.message =
        fmt::format("timed out after {}: {}", format_duration(*waiter.timeout), refusal.message);
    return LateAnswer{waiter.ticket, turn_away(waiter, refusal)};
  }
  if (entry.needs_new_ruling) return LateAnswer{waiter.ticket};

  const bool was_blocking = line.blocking.contains(entry.place);
  if (!outcome) line.file(entry.place, waiter);
  // A round comes to the next waiter by itself.
  if (was_blocking && !line.blocking.contains(entry.place) && !line.round) line.needs_round = true;
  return std::nullopt;
}

std::optional<Milliseconds> WaitQueue::next_alarm() const {
  return alarms_.empty() ? std::nullopt : std::optional(alarms_.begin()->first);
}

std::vector<WaiterInfo> WaitQueue::list(Moment now) const {
  std::map<Place, const Waiter*> in_order;
  for (const auto& [ticket, entry] : entries_) in_order.emplace(entry.place, &entry.waiter);
  std::vector<WaiterInfo> waiters;
  waiters.reserve(in_order.size());
  for (const auto& [place, waiter] : in_order) {
    const Holding* above = ledger_.find_holding(waiter->above);
    waiters.push_back({waiter->job.id, waiter->owner, binding_word(waiter->request),
                       waiter->request.slots, now.wall_at(waiter->arrival) / 1000,
                       above ? above->key.id : ""});
  }
  return waiters;
}

void WaitQueue::stir(GrantNumber above) {
  const auto found = lines_.find(above);
  if (found == lines_.end()) return;
  Line& line = found->second;
  if (line.round == kFront || line.is_dormant()) return;
  // What is under way ends first. Otherwise a stream of changes would starve the end of the line.
  if (line.round || !line.due.empty()) {
    line.needs_round = true;
  } else {
    line.round = kFront;
  }
  with_work_.insert(above);
}

void WaitQueue::wake(GrantNumber above) {
  const auto found = lines_.find(above);
  if (found == lines_.end()) return;
  Line& line = found->second;
  line.blocking.merge(line.aside);
  line.blocking.merge(line.asleep);
  stir(above);
}

void WaitQueue::make_due(Ticket ticket) {
  const GrantNumber above = entries_.at(ticket).waiter.above;
  lines_.at(above).due.insert(ticket);
  with_work_.insert(above);
}

void WaitQueue::make_resize_due(GrantNumber grant) {
  if (const auto resize = resize_of_.find(grant); resize != resize_of_.end())
    make_due(resize->second);
}

void WaitQueue::ask_verifier_again() {
  for (const Ticket ticket : on_verifier_) {
    if (!std::exchange(entries_.at(ticket).needs_new_ruling, true)) make_due(ticket);
  }
}

void WaitQueue::on_binding(const Event& event, const Binding& binding) {
  if (entries_.empty()) return;
  // A job cannot shrink off the CPUs of its children, or of processes that bind themselves.
  if (event.kind == Event::Kind::kProcessesChanged) {
    for (const Binding* job = &binding; job; job = ledger_.find(job->parent)) {
      if (job->request().instance != Instance::kSet) make_resize_due(job->grant);
    }
    return;
  }
  make_resize_due(binding.parent);
  stir(binding.parent);
  if (binding.parent == kNoGrant) {
    for (const auto& [grant, reservation] : ledger_.reservations()) stir(grant);
  }
  wake(binding.grant);
  for (const GrantNumber descendant : ledger_.descendants_of(binding.grant)) wake(descendant);
  if (event.is_ending()) ask_verifier_again();
  if (event.kind != Event::Kind::kGranted) return;
  // Those that wait to make this job can join it now, wherever they stand in line.
  for (auto namesake = by_job_.lower_bound({binding.key.id, 0});
       namesake != by_job_.end() && namesake->first == binding.key.id; ++namesake) {
    make_due(namesake->second);
  }
}

void WaitQueue::on_reservation(const Event& event, const Reservation& /*reservation*/) {
  on_site();
  if (event.is_ending()) ask_verifier_again();
}

void WaitQueue::on_site() {
  for (const auto& [above, line] : lines_) wake(above);
}

}  // namespace bindd
