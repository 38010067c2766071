// Takes a Resize to its answer, and keeps those that wait.
//
// They do not stand in the wait queue. A job that waits to grow still holds CPUs, so it and a
// waiter that needs those would wait for each other for ever. It holds nobody up, and nobody it.
#pragma once

#include <functional>
#include <map>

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
  bool has_news(Moment now) const {
    return !waiting_.empty() && next_alarm().value_or(INT64_MAX) <= now.since_boot;
  }
  // Tries those again that had arrived by `cutoff`.
  void serve(Moment now, Moment cutoff, const std::function<bool(Ticket)>& has_left,
             std::vector<LateAnswer>& answers);
  void list_waiters(Moment now, std::vector<WaiterInfo>& waiters) const;

  void on_binding(const Event& event, const Binding& binding) override;
  void on_reservation(const Event& /*event*/, const Reservation& /*reservation*/) override {
    on_site();
  }
  void on_site() override;

 private:
  struct Pending : CallContext {
    GrantNumber grant = kNoGrant;
    ResizeCall call;
    Refusal refusal;                    // the latest
    std::optional<Milliseconds> alarm;  // 0 if there is news for it

    Milliseconds deadline() const {
      return call.timeout ? arrival.since_boot + *call.timeout : INT64_MAX;
    }
  };

  OrRefusal<Plan> plan_for(const Pending& pending, Moment now) const;
  OrRefusal<Reply> attempt(const Pending& pending, Moment now);
  // Nothing if it is to go on waiting.
  std::optional<Reply> settle(Pending& pending, OrRefusal<Reply> outcome, Moment now) const;

  const Site& site_;
  Backends backends_;
  Committer& committer_;
  const Ledger& ledger_;
  Reaper& reaper_;
  const Events& events_;
  std::multimap<Milliseconds, Pending> waiting_;  // by time of arrival
};

}  // namespace bindd
