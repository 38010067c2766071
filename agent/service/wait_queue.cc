#include "agent/service/wait_queue.h"

#include <algorithm>

namespace bindd {
namespace {

// A verifier that said "busy" is asked again after this time, or when a holding ends.
constexpr Milliseconds kVerifyAgainAfter = 10'000;

bool holds_others_up(const Waiter& waiter) { return waiter.refusal.waiting == Waiting::kWillHelp; }

}  // namespace

void WaitQueue::add(Waiter waiter, Moment now) {
  const Ticket ticket = waiter.ticket;
  std::optional<Milliseconds> alarm = waiter.deadline();
  if (waiter.refusal.waiting == Waiting::kOnVerifier) {
    alarm = std::min(alarm.value_or(INT64_MAX), now.since_boot + kVerifyAgainAfter);
    on_verifier_.insert(ticket);
  }
  if (alarm) alarms_.emplace(*alarm, ticket);
  by_job_.emplace(waiter.call.job, ticket);
  queues_[waiter.above].emplace(waiter.arrival.since_boot, ticket);
  entries_.emplace(ticket, Entry{std::move(waiter), alarm});
  events_.emit(&Subscriber::on_notice);
}

void WaitQueue::remove(Ticket ticket) {
  const auto node = entries_.extract(ticket);
  if (!node) return;
  const auto& [waiter, alarm] = node.mapped();
  if (alarm) alarms_.erase({*alarm, ticket});
  by_job_.erase({waiter.call.job, ticket});
  on_verifier_.erase(ticket);
  due_.erase(ticket);

  auto& queue = queues_.at(waiter.above);
  auto place = queue.lower_bound(waiter.arrival.since_boot);
  while (place->second != ticket) ++place;
  queue.erase(place);
  if (queue.empty()) queues_.erase(waiter.above);
  if (holds_others_up(waiter)) stir(waiter.above);
  events_.emit(&Subscriber::on_notice);
}

bool WaitQueue::is_held_up(const Waiter& waiter,
                           const std::function<bool(const Waiter&)>& counts) const {
  const auto queue = queues_.find(waiter.above);
  if (queue == queues_.end()) return false;
  for (const auto& [arrival, ticket] : queue->second) {
    if (arrival > waiter.arrival.since_boot) break;
    const Waiter& earlier = entries_.at(ticket).waiter;
    if (holds_others_up(earlier) && counts(earlier)) return true;
  }
  return false;
}

void WaitQueue::serve(Moment now, const Serve& serve) {
  while (has_alarm_due(now)) {
    const Ticket ticket = alarms_.extract(alarms_.begin()).value().second;
    Waiter& waiter = entries_.at(ticket).waiter;
    waiter.needs_new_ruling = on_verifier_.contains(ticket);
    stir(waiter.above);  // whoever is ahead of it may have lost its anchor
    due_.insert(ticket);
  }
  // Serving one waiter is news for others. Queues go first, so that a waiter whose time is up still
  // gets what has come free.
  while (!stirred_.empty() || !due_.empty()) {
    if (!stirred_.empty()) {
      serve_queue(stirred_.extract(stirred_.begin()).value(), serve);
    } else if (const Ticket ticket = due_.extract(due_.begin()).value();
               serve(entries_.at(ticket).waiter, false)) {
      remove(ticket);
    }
  }
}

void WaitQueue::serve_queue(GrantNumber above, const Serve& serve) {
  const auto queue = queues_.find(above);
  if (queue == queues_.end()) return;
  std::vector<Ticket> served;
  for (const auto& [arrival, ticket] : queue->second) {
    Waiter& waiter = entries_.at(ticket).waiter;
    if (serve(waiter, true)) {
      served.push_back(ticket);
    } else if (holds_others_up(waiter)) {
      break;
    }
  }
  for (const Ticket ticket : served) remove(ticket);
}

std::optional<Milliseconds> WaitQueue::next_alarm() const {
  if (!stirred_.empty() || !due_.empty()) return 0;
  return alarms_.empty() ? std::nullopt : std::optional(alarms_.begin()->first);
}

std::vector<const Waiter*> WaitQueue::waiters() const {
  std::vector<const Waiter*> all;
  for (const auto& [above, queue] : queues_) {
    for (const auto& [arrival, ticket] : queue) all.push_back(&entries_.at(ticket).waiter);
  }
  std::ranges::stable_sort(all, {},
                           [](const Waiter* waiter) { return waiter->arrival.since_boot; });
  return all;
}

void WaitQueue::stir(GrantNumber above) {
  if (queues_.contains(above)) stirred_.insert(above);
}

void WaitQueue::ask_verifier_again() {
  for (const Ticket ticket : on_verifier_) {
    entries_.at(ticket).waiter.needs_new_ruling = true;
    due_.insert(ticket);
  }
}

void WaitQueue::on_binding(const Event& event, const Binding& binding) {
  if (entries_.empty() || event.kind == Event::Kind::kProcessesChanged) return;
  stir(binding.parent);
  stir(binding.grant);
  if (binding.parent == kNoGrant) {
    for (const auto& [grant, reservation] : ledger_.reservations()) stir(grant);
  }
  if (event.kind == Event::Kind::kResumed) {
    for (const GrantNumber descendant : ledger_.descendants_of(binding.grant)) stir(descendant);
  }
  if (event.is_ending()) ask_verifier_again();
  if (event.kind != Event::Kind::kGranted) return;
  // Those that wait to make this job can join it now, wherever they stand in line.
  for (auto namesake = by_job_.lower_bound({binding.key.id, 0});
       namesake != by_job_.end() && namesake->first == binding.key.id; ++namesake) {
    due_.insert(namesake->second);
  }
}

void WaitQueue::on_reservation(const Event& event, const Reservation& /*reservation*/) {
  on_site();
  if (event.is_ending()) ask_verifier_again();
}

void WaitQueue::on_site() {
  for (const auto& [above, queue] : queues_) stirred_.insert(above);
}

}  // namespace bindd
