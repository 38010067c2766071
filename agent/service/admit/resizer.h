// Takes a Resize to its answer, and keeps those that wait.
//
// They do not stand in the wait queue. A job that waits to grow still holds CPUs, so it and a
// waiter that needs those would wait for each other for ever. It holds nobody up, and nobody it.
#pragma once

#include <functional>
#include <map>
#include <set>
#include <tuple>

#include "agent/api/messages.h"
#include "agent/service/call.h"
#include "agent/service/reaper.h"

namespace bindd {

class Resizer final : public Subscriber {
 public:
  Resizer(const Site& site, Backends backends, Committer& committer, Reaper& reaper,
          const Events& events)
      : site_(site),
        backends_(backends),
        committer_(committer),
        ledger_(committer.ledger()),
        reaper_(reaper),
        events_(events) {}

  // The caller must be allowed to manage the binding.
  Response resize(const CallContext& context, GrantNumber grant, const ResizeCall& call,
                  Moment now);
  void cancel(Ticket ticket);

  // When serve() is next needed, on the clock that counts from boot.
  std::optional<Milliseconds> next_alarm() const;
  bool has_work() const { return !due_.empty() || !replaced_.empty(); }
  bool has_news(Moment now) const {
    return has_work() || next_alarm().value_or(INT64_MAX) <= now.since_boot;
  }
  // Tries those again that had arrived by `cutoff`. If the time runs out, there is work left.
  void serve(Moment now, Moment cutoff, const std::function<bool(Ticket)>& has_left,
             const HasTime& has_time, std::vector<LateAnswer>& answers);
  void list_waiters(Moment now, std::vector<WaiterInfo>& waiters) const;

  void on_binding(const Event& event, const Binding& binding) override;
  void on_reservation(const Event& /*event*/, const Reservation& /*reservation*/) override {
    on_site();
  }
  void on_site() override;

 private:
  // The slice in which there was news for it, its time of arrival, and its grant. What a slice
  // leaves over goes first, or a stream of changes would starve the latest to arrive.
  using Turn = std::tuple<uint64_t, Milliseconds, GrantNumber>;

  struct Pending : CallContext {
    GrantNumber grant = kNoGrant;
    GrantNumber parent = kNoGrant;
    ResizeCall call;
    Refusal refusal;  // the latest
    std::optional<Milliseconds> alarm;
    std::optional<Turn> turn;  // while it is due

    Milliseconds deadline() const {
      return call.timeout ? arrival.since_boot + *call.timeout : INT64_MAX;
    }
  };

  OrRefusal<Plan> plan_for(const Pending& pending, Moment now) const;
  OrRefusal<Reply> attempt(const Pending& pending, Moment now);
  // Nothing if it is to go on waiting.
  std::optional<Reply> settle(Pending& pending, OrRefusal<Reply> outcome, Moment now) const;
  Response enqueue(Pending pending);
  void remove(GrantNumber grant);
  void make_due(GrantNumber grant);

  const Site& site_;
  Backends backends_;
  Committer& committer_;
  const Ledger& ledger_;
  Reaper& reaper_;
  const Events& events_;
  std::map<GrantNumber, Pending> waiting_;
  std::set<Turn> due_;
  uint64_t slice_ = 0;
  std::set<Ticket> replaced_;  // they have yet to be told
};

}  // namespace bindd
