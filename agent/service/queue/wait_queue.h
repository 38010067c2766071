// The calls that wait for CPUs: one line for each parent, in order of arrival. It listens to
// events, so that a waiter is tried only after a change that could help it.
#pragma once

#include <functional>
#include <map>
#include <set>

#include "agent/api/messages.h"
#include "agent/service/call.h"
#include "agent/service/events.h"

namespace bindd {

// An Acquire on its way to a grant.
struct Waiter : CallContext {
  AcquireCall call;
  Anchor anchor;
  GrantNumber above = kNoGrant;  // the holding that it would draw from
  Refusal refusal;               // the latest
  bool needs_new_ruling = false;

  // Its id, or run-PID for a `run` that gave none.
  std::string job() const {
    return call.job.empty() ? fmt::format("run-{}", caller.process->pid) : call.job;
  }
  std::optional<Milliseconds> deadline() const {
    return call.timeout ? std::optional(arrival.since_boot + *call.timeout) : std::nullopt;
  }
};

class WaitQueue final : public Subscriber {
 public:
  WaitQueue(const Ledger& ledger, const Events& events) : ledger_(ledger), events_(events) {}

  void add(Waiter waiter, Moment now);
  void remove(Ticket ticket);
  const Waiter& at(Ticket ticket) const { return entries_.at(ticket).waiter; }
  // Whether an earlier waiter has the first claim on what comes free.
  bool is_held_up(const Waiter& newcomer) const;

  // Gives `serve` each waiter that there is news for, and says whether it is first in line. One for
  // which it returns true leaves the queue. If the time runs out, the next call goes on from there.
  using Serve = std::function<bool(Waiter& waiter, bool is_first)>;
  void serve(Moment now, const Serve& serve, const HasTime& has_time);
  bool has_work() const { return !with_work_.empty(); }
  // When serve() is next needed though nothing happens, on the clock that counts from boot.
  std::optional<Milliseconds> next_alarm() const;

  bool has_alarm_due(Moment now) const {
    return !alarms_.empty() && alarms_.begin()->first <= now.since_boot;
  }

  // In order of arrival.
  std::vector<const Waiter*> waiters() const;

  void on_binding(const Event& event, const Binding& binding) override;
  void on_reservation(const Event& event, const Reservation& reservation) override;
  void on_site() override;

 private:
  // The time of arrival, and then the order of joining.
  using Place = std::pair<Milliseconds, uint64_t>;
  static constexpr Place kFront{INT64_MIN, 0};

  struct Entry {
    Waiter waiter;
    Place place;
    std::optional<Milliseconds> alarm;
  };

  // After a change, a round tries the waiters in order, until one fails that holds up the rest.
  struct Line {
    using Waiters = std::map<Place, Ticket>;

    Waiters blocking;  // they would fit an idle pool, or have not been tried since it changed
    Waiters aside;     // they would not, but what others hold may open their window
    Waiters asleep;    // nothing that siblings do can help them, so rounds pass them by

    std::optional<Place> round;  // how far the present one has come
    bool needs_round = false;    // another, after that
    std::set<Ticket> due;        // there is news for these, wherever they stand

    // By its latest refusal.
    void file(Place place, const Waiter& waiter);
    void erase(Place place);
    bool empty() const { return blocking.empty() && aside.empty() && asleep.empty(); }
    bool holds_up(Place place) const {
      return !blocking.empty() && blocking.begin()->first < place;
    }
    std::optional<Ticket> next_in_round() const;
  };

  // False if the line had nothing left to do.
  bool step(Line& line, const Serve& serve);
  // True if the waiter has left, and perhaps its line with it.
  bool offer(Line& line, Ticket ticket, const Serve& serve);
  // What siblings hold has changed; or the pool itself has.
  void stir(GrantNumber above);
  void wake(GrantNumber above);
  void make_due(Ticket ticket);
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
  std::set<Ticket> on_verifier_;
};

}  // namespace bindd
