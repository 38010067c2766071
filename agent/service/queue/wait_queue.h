// The calls that wait, for a grant or for a new size, in one line for each parent. The queue
// listens to events, so that a waiter is tried only after a change that could help it.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "agent/enforce/process_tracker.h"
#include "agent/service/events.h"
#include "agent/service/plan/plan.h"
#include "agent/service/queue/saved_places.h"

namespace bindd {

class WaitQueue final : public Subscriber {
 public:
  WaitQueue(const Ledger& ledger, const Site& site, const Events& events, std::string path)
      : ledger_(ledger), site_(site), events_(events), places_(std::move(path)) {}

  // Takes over the places of an earlier agent's waiters.
  void recover(ProcessTracker& tracker, Moment now);
  // The place of a call that may wait. A call that has waited before gets its old place.
  Place place_for(const CallContext& context, int priority);

  void add(Waiter waiter, Moment now);
  // Call this when a call has ended, whether or not it is in the queue.
  void remove(Ticket ticket);
  // Like remove(), but also for a call that has come back and was answered before place_for().
  void remove(const CallContext& context);
  const Waiter& at(Ticket ticket) const { return waiters_.at(ticket); }
  // The last answer to a call that was not granted, whether or not it waited.
  Reply turn_away(const Waiter& waiter, const Refusal& refusal) const;

  // Dismisses the waiters that the call names, unless the call names a binding. Returns a plan to
  // commit, or nothing if there is no such waiter.
  Result<std::optional<Plan>> cancel(const Caller& caller, const ReleaseCall& call);
  // The jobs of this id that wait for their first grant.
  std::vector<JobKey> waiting_as(const std::string& id) const;

  // Tries each waiter that there is news for. If the time runs out, the next call goes on from
  // there.
  std::vector<LateAnswer> serve(Moment now, const HasLeft& has_left, const HasTime& has_time);
  bool has_work() const { return !with_work_.empty() || !to_look_at_.empty(); }
  // When serve() is next needed though nothing happens, on the clock that counts from boot.
  std::optional<Milliseconds> next_alarm() const;
  bool has_alarm_due(Moment now) const {
    return next_alarm().value_or(INT64_MAX) <= now.since_boot;
  }

  // These serve the Restraint and the WaiterLister. A line's queries are not const, since the line
  // works its answers out when they are first needed.
  std::map<GrantNumber, Line>& lines() { return lines_; }
  std::map<Ticket, Waiter>& waiters() { return waiters_; }
  // Whether the call has come back for its old place.
  bool has_waited(Ticket ticket) { return places_.find(ticket) != nullptr; }
  // An earlier agent's waiters that cannot send their calls again until their processes continue.
  std::vector<const SavedPlace*> stopped_absentees() const;
  // `planned` is the binding as the contender would leave it. The contender's pool must have a
  // line.
  Precedence precedence_over(const Contender& contender, const Binding& planned, Moment now);
  void count_turn(const Contender& winner) { busy_line(winner.above).count_turn(winner.owner); }
  // Reads whether the waiter's process is stopped. Returns true if that has changed.
  bool look_at(Waiter& waiter, Moment now);

  void on_binding(const Event& event, const Binding& binding) override;
  void on_reservation(const Event& event, const Reservation& reservation) override;
  void on_site() override;

 private:
  // Returns the line of `above`, and marks that line as having work.
  Line& busy_line(GrantNumber above);
  void drop_if_empty(GrantNumber above);
  void leave_line(Ticket ticket);
  void save_place(const Waiter& waiter);
  void stop_awaiting(SavedPlace& saved);

  void ring_alarms(Moment now);
  // Returns nothing if the waiter stays in the queue.
  std::optional<LateAnswer> try_again(Waiter& waiter, Moment now);
  void keep_latest_resize(Waiter& newcomer);
  void dismiss(Waiter& waiter, Error error);
  void look_again_later(Moment now);

  void note_new_pool(GrantNumber above);
  void note_holdings_of(uid_t user);
  void make_due(Waiter& waiter) { busy_line(waiter.above).make_due(waiter); }
  Waiter* resize_of(GrantNumber grant);
  void ask_verifier_again();

  const Ledger& ledger_;
  const Site& site_;
  const Events& events_;
  SavedPlaces places_;
  uint64_t next_number_ = 1;
  std::map<Ticket, Waiter> waiters_;
  std::map<GrantNumber, Line> lines_;
  std::set<GrantNumber> with_work_;
  GrantNumber last_served_ = kNoGrant;
  std::set<std::pair<Milliseconds, Ticket>> alarms_;
  std::optional<Milliseconds> awaiting_until_;
  std::set<std::pair<std::string, Ticket>> by_job_;
  std::map<GrantNumber, Ticket> resize_of_;
  std::set<Ticket> on_verifier_;
  const Waiter* retried_ = nullptr;  // root's calls may run in the middle of this retry

  // No event tells that a process has stopped or continued, so the queue looks from time to time.
  std::set<Ticket> stopped_;
  std::set<Ticket> to_look_at_;
  std::optional<Milliseconds> next_look_;
};

}  // namespace bindd
