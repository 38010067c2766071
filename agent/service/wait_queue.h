// The calls that wait for CPUs: one queue for each parent, in order of arrival. It listens to
// events, so that a queue is tried only when something has changed for it.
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
  // Whether an earlier waiter that `counts` has the first claim on what comes free.
  bool is_held_up(const Waiter& waiter, const std::function<bool(const Waiter&)>& counts) const;

  // Gives `serve` each waiter that there is news for, and says whether it is first in line. One for
  // which it returns true leaves the queue.
  using Serve = std::function<bool(Waiter& waiter, bool is_first)>;
  void serve(Moment now, const Serve& serve);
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
  struct Entry {
    Waiter waiter;
    std::optional<Milliseconds> alarm;
  };

  void serve_queue(GrantNumber above, const Serve& serve);
  void stir(GrantNumber above);
  void ask_verifier_again();

  const Ledger& ledger_;
  const Events& events_;
  std::map<Ticket, Entry> entries_;
  std::map<GrantNumber, std::multimap<Milliseconds, Ticket>> queues_;  // by time of arrival
  std::set<std::pair<Milliseconds, Ticket>> alarms_;
  std::set<std::pair<std::string, Ticket>> by_job_;
  std::set<Ticket> on_verifier_;

  // What there is news for.
  std::set<GrantNumber> stirred_;
  std::set<Ticket> due_;
};

}  // namespace bindd
