// What jobs did: a record of each binding that ends, and the command and the use of those that
// live. It listens to events, and sets no timer.
#pragma once

#include "agent/api/messages.h"
#include "agent/ledger/history_file.h"
#include "agent/service/call.h"
#include "agent/service/events.h"
#include "agent/service/report/usage_meter.h"

namespace bindd {

class History final : public Subscriber {
 public:
  History(const Ledger& ledger, std::string path) : ledger_(ledger), file_(std::move(path)) {}

  // The time of the events that follow.
  void set_time(Moment now) { now_ = now; }
  // Whether the events that follow come of root's own call.
  void set_patient(bool is_patient) { meter_.set_patient(is_patient); }
  // The bindings that end between these two ended unseen, at some time after `last_seen`. The
  // second takes up the bindings that remain.
  void begin_recovery(Moment now, Milliseconds last_seen);
  void end_recovery();

  // Records wait for this, so that no answer waits for them.
  void flush() { file_.flush(); }

  EndedJobs find(const HistoryCall& call, const Caller& caller, const Topology& topology);
  Unfinished usage(const UsageCall& call, const Caller& caller);

  void on_binding(const Event& event, const Binding& binding) override;
  void on_attachment(const Binding& binding, const ProcessId& process) override {
    meter_.note_attachment(binding, process, now_);
  }

 private:
  void record(const Binding& binding, EndCause cause);

  const Ledger& ledger_;
  HistoryFile file_;
  UsageMeter meter_{ledger_};
  Moment now_;
  std::optional<Milliseconds> down_since_;  // during recovery, by the wall clock
};

}  // namespace bindd
