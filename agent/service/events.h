// Events tell the log, the statistics, the waiters and the watchers what has happened. A subscriber
// must not change a holding, because a commit is still under way.
#pragma once

#include <vector>

#include "agent/ledger/ledger.h"
#include "agent/service/plan/refusal.h"

namespace bindd {

enum class EndCause {
  kReleased,
  kParentEnded,
  kLastProcessEnded,
  kAnchorGone,
  kTtlRanOut,
  kReplaced,
  kNotListed,
  kSuperseded,
  kPeriodOver,
};

struct Event {
  enum class Kind {
    kGranted,
    kBegan,  // A reservation's period has begun.
    kProcessesChanged,
    kSuspended,
    kResumed,
    kResized,
    kEnded,
    kEndedAndLingers,
    kEvicted,  // The binding lingers on without its CPUs.
    kFreed,    // A lingering binding is gone.
  };

  Kind kind;
  GrantNumber grant;
  EndCause cause = EndCause::kReleased;
  uid_t released_by = 0;
  bool are_all_new = false;  // For kProcessesChanged: processes came, and none left.

  bool is_ending() const { return kind == Kind::kEnded || kind == Kind::kEndedAndLingers; }
};

class Subscriber {
 public:
  virtual ~Subscriber() = default;

  // A holding that is gone is given as it last was.
  virtual void on_binding(const Event& /*event*/, const Binding& /*binding*/) {}
  virtual void on_reservation(const Event& /*event*/, const Reservation& /*reservation*/) {}
  virtual void on_attachment(const Binding& /*binding*/, const ProcessId& /*process*/) {}
  virtual void on_refusal(const JobKey& /*job*/, uid_t /*owner*/, const Refusal& /*refusal*/) {}
  // The configuration or the host's CPUs have changed.
  virtual void on_site() {}
  // Status has other news to show, such as a waiter or a warning.
  virtual void on_notice() {}
};

class Events {
 public:
  void subscribe(Subscriber& subscriber) { subscribers_.push_back(&subscriber); }

  //   events.emit(&Subscriber::on_binding, event, binding);
  void emit(auto handler, const auto&... arguments) const {
    for (Subscriber* subscriber : subscribers_) (subscriber->*handler)(arguments...);
  }

 private:
  std::vector<Subscriber*> subscribers_;
};

}  // namespace bindd
