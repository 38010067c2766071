#include "agent/service/queue/wait_queue.h"

#include <algorithm>

namespace bindd {
namespace {

// A verifier that said "busy" is asked again after this time, or when a holding ends.
constexpr Milliseconds kVerifyAgainAfter = 10'000;

}  // namespace

void WaitQueue::Line::file(Place place, const Waiter& waiter) {
  erase(place);
  const Waiting waiting = waiter.refusal.waiting;
  (waiting == Waiting::kWillHelp  ? blocking
   : waiting == Waiting::kMayHelp ? aside
                                  : asleep)
      .emplace(place, waiter.ticket);
}

void WaitQueue::Line::erase(Place place) {
  for (Waiters* waiters : {&blocking, &aside, &asleep}) waiters->erase(place);
}

std::optional<Ticket> WaitQueue::Line::next_in_round() const {
  const auto next = aside.upper_bound(*round);
  if (next != aside.end() && !holds_up(next->first)) return next->second;
  return blocking.empty() ? std::nullopt : std::optional(blocking.begin()->second);
}

void WaitQueue::add(Waiter waiter, Moment now) {
  const Ticket ticket = waiter.ticket;
  const Place place{waiter.arrival.since_boot, ++added_};
  std::optional<Milliseconds> alarm = waiter.deadline();
  if (waiter.refusal.waiting == Waiting::kOnVerifier) {
    alarm = std::min(alarm.value_or(INT64_MAX), now.since_boot + kVerifyAgainAfter);
    on_verifier_.insert(ticket);
  }
  if (alarm) alarms_.emplace(*alarm, ticket);
  by_job_.emplace(waiter.call.job, ticket);
  lines_[waiter.above].file(place, waiter);
  entries_.emplace(ticket, Entry{std::move(waiter), place, alarm});
  events_.emit(&Subscriber::on_notice);
}

void WaitQueue::remove(Ticket ticket) {
  const auto node = entries_.extract(ticket);
  if (!node) return;
  const auto& [waiter, place, alarm] = node.mapped();
  if (alarm) alarms_.erase({*alarm, ticket});
  by_job_.erase({waiter.call.job, ticket});
  on_verifier_.erase(ticket);

  Line& line = lines_.at(waiter.above);
  const bool was_head = line.blocking.contains(place) && !line.holds_up(place);
  line.erase(place);
  line.due.erase(ticket);
  if (line.empty()) {
    lines_.erase(waiter.above);
    with_work_.erase(waiter.above);
  } else if (was_head) {
    stir(waiter.above);
  }
  events_.emit(&Subscriber::on_notice);
}

bool WaitQueue::is_held_up(const Waiter& newcomer) const {
  const auto line = lines_.find(newcomer.above);
  return line != lines_.end() && line->second.holds_up({newcomer.arrival.since_boot, UINT64_MAX});
}

void WaitQueue::serve(Moment now, const Serve& serve, const HasTime& has_time) {
  while (has_alarm_due(now)) {
    const Ticket ticket = alarms_.extract(alarms_.begin()).value().second;
    entries_.at(ticket).waiter.needs_new_ruling = on_verifier_.contains(ticket);
    make_due(ticket);
  }
  // The lines take turns, so that one job's waiters cannot keep another's waiting.
  while (has_work()) {
    const auto next = with_work_.upper_bound(last_served_);
    last_served_ = next == with_work_.end() ? *with_work_.begin() : *next;
    if (!step(lines_.at(last_served_), serve)) {
      with_work_.erase(last_served_);
    } else if (!has_time()) {
      return;
    }
  }
}

// A round goes first, so that a waiter whose time is up still gets what has come free.
bool WaitQueue::step(Line& line, const Serve& serve) {
  if (!line.round && line.due.empty() && std::exchange(line.needs_round, false))
    line.round = kFront;
  if (!line.round) {
    if (line.due.empty()) return false;
    offer(line, line.due.extract(line.due.begin()).value(), serve);
  } else if (const std::optional<Ticket> ticket = line.next_in_round()) {
    const Place place = entries_.at(*ticket).place;
    line.round = place;
    if (!offer(line, *ticket, serve) && line.blocking.contains(place)) line.round.reset();
  } else {
    line.round.reset();
  }
  return true;
}

bool WaitQueue::offer(Line& line, Ticket ticket, const Serve& serve) {
  auto& [waiter, place, alarm] = entries_.at(ticket);
  const bool is_first = !line.holds_up(place);
  if (serve(waiter, is_first)) {
    remove(ticket);
    return true;
  }
  if (!is_first) return false;
  const bool was_head = line.blocking.contains(place);
  line.file(place, waiter);
  // A round comes to the next by itself.
  if (was_head && !line.blocking.contains(place) && !line.round) line.needs_round = true;
  return false;
}

std::optional<Milliseconds> WaitQueue::next_alarm() const {
  return alarms_.empty() ? std::nullopt : std::optional(alarms_.begin()->first);
}

std::vector<const Waiter*> WaitQueue::waiters() const {
  std::vector<const Entry*> in_order;
  in_order.reserve(entries_.size());
  for (const auto& [ticket, entry] : entries_) in_order.push_back(&entry);
  std::ranges::sort(in_order, {}, &Entry::place);
  std::vector<const Waiter*> all(in_order.size());
  std::ranges::transform(in_order, all.begin(), [](const Entry* entry) { return &entry->waiter; });
  return all;
}

void WaitQueue::stir(GrantNumber above) {
  const auto found = lines_.find(above);
  if (found == lines_.end()) return;
  Line& line = found->second;
  if (line.round == kFront || (line.blocking.empty() && line.aside.empty())) return;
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

void WaitQueue::ask_verifier_again() {
  for (const Ticket ticket : on_verifier_) {
    if (!std::exchange(entries_.at(ticket).waiter.needs_new_ruling, true)) make_due(ticket);
  }
}

void WaitQueue::on_binding(const Event& event, const Binding& binding) {
  if (entries_.empty() || event.kind == Event::Kind::kProcessesChanged) return;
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
