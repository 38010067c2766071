// The calls that wait, for a grant or for a new size: one line for each parent. The queue listens
// to events, so that a waiter is tried only after a change that could help it.
#pragma once

#include <functional>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "agent/service/call.h"
#include "agent/service/events.h"

namespace bindd {

// An Acquire or a Resize that was refused for now.
struct Waiter {
  Ticket ticket = 0;
  Moment arrival;
  std::optional<Milliseconds> timeout;
  JobKey job;
  uid_t owner = 0;
  Request request;
  GrantNumber above = kNoGrant;    // the holding that it would draw from
  GrantNumber resized = kNoGrant;  // the binding of a Resize
  Refusal refusal;                 // the latest
  // Tries the call again. A waiter that is not first in its line may take nothing, and gives Queued
  // if it has no news. A Question sends the call to the verifier.
  std::function<OrRefusal<Response>(bool is_first, Moment now)> retry;
};

class WaitQueue final : public Subscriber {
 public:
  WaitQueue(const Ledger& ledger, const Events& events) : ledger_(ledger), events_(events) {}

  void add(Waiter waiter, Moment now);
  void remove(Ticket ticket);
  const Waiter& at(Ticket ticket) const { return entries_.at(ticket).waiter; }
  // Whether an earlier waiter has the first claim on what comes free in `above`.
  bool is_held_up(GrantNumber above, Moment arrival) const;
  // The last answer to a call that was not granted, whether or not it waited.
  Reply turn_away(const Waiter& waiter, const Refusal& refusal) const;

  // Tries each waiter that there is news for. If the time runs out, the next call goes on from
  // there.
  std::vector<LateAnswer> serve(Moment now, const HasLeft& has_left, const HasTime& has_time);
  bool has_work() const { return !with_work_.empty(); }
  // When serve() is next needed though nothing happens, on the clock that counts from boot.
  std::optional<Milliseconds> next_alarm() const;
  bool has_alarm_due(Moment now) const {
    return next_alarm().value_or(INT64_MAX) <= now.since_boot;
  }

  // In the order in which they are served.
  std::vector<WaiterInfo> list(Moment now) const;

  void on_binding(const Event& event, const Binding& binding) override;
  void on_reservation(const Event& event, const Reservation& reservation) override;
  void on_site() override;

 private:
  using Place = std::pair<Milliseconds, uint64_t>;
  static constexpr Place kFront{INT64_MIN, 0};

  struct Entry {
    Waiter waiter;
    Place place;
    std::optional<Milliseconds> alarm;
    bool needs_new_ruling = false;
  };

  // After a change, a round tries the waiters in order. An Acquire that still does not fit holds up
  // the later Acquires.
  struct Line {
    using Waiters = std::map<Place, Ticket>;

    Waiters blocking;  // they would fit an idle pool, or have not been tried since it changed
    Waiters aside;     // they would not, but what others hold may open their window
    Waiters asleep;    // nothing that siblings do can help them, so rounds pass them by
    // A resize neither blocks other waiters nor is blocked by them. Its job still holds CPUs, so
    // the job and a waiter that needs those CPUs would wait for each other for ever.
    Waiters resizes;

    std::optional<Place> round;  // how far the present round has come
    bool needs_round = false;    // another round, after that
    std::set<Ticket> due;        // there is news for these, wherever they stand

    // By its latest refusal.
    void file(Place place, const Waiter& waiter);
    void erase(Place place);
    bool is_dormant() const { return blocking.empty() && aside.empty() && resizes.empty(); }
    bool holds_up(Place place) const {
      return !blocking.empty() && blocking.begin()->first < place;
    }
    // Nothing once the line has no work left.
    std::optional<Ticket> next_to_try();
  };

  // The order of every line. The lower place goes first.
  Place place_of(Moment arrival) const { return {arrival.since_boot, added_}; }
  // Nothing if the waiter stays.
  std::optional<LateAnswer> try_again(Entry& entry, Moment now);
  void keep_latest_resize(const Entry& newcomer);
  // What siblings hold has changed; or the pool itself has.
  void stir(GrantNumber above);
  void wake(GrantNumber above);
  void make_due(Ticket ticket);
  void make_resize_due(GrantNumber grant);
  void ask_verifier_again();

  const Ledger& ledger_;
  const Events& events_;
  uint64_t added_ = 0;
  std::map<Ticket, Entry> entries_;
  std::map<GrantNumber, Line> lines_;
  std::set<GrantNumber> with_work_;
  GrantNumber last_served_ = kNoGrant;
  std::set<std::pair<Milliseconds, Ticket>> alarms_;
  std::set<std::pair<std::string, Ticket>> by_job_;
  std::map<GrantNumber, Ticket> resize_of_;
  std::set<Ticket> on_verifier_;
};

}  // namespace bindd
