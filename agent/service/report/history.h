// Keeps a record of each binding that ends, and reports the commands and the CPU time of live
// bindings. The history listens to events, and sets no timer.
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

  // Sets the time of the events that follow.
  void set_time(Moment now) {
    now_ = now;
    meter_.restart_count();
  }
  // Says whether root's own call causes the events that follow.
  void set_patient(bool is_patient) { meter_.set_patient(is_patient); }
  // A binding that ends between these two calls ended unseen, at some time after `last_seen`.
  // end_recovery() starts to meter the bindings that remain.
  void begin_recovery(Moment now, Milliseconds last_seen);
  void end_recovery();
  // The highest grant number that an earlier agent has put in the history.
  GrantNumber last_loaded() const { return file_.last_loaded(); }

  // Records are written only here, so that no answer waits for the disk.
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
  std::optional<Milliseconds> down_since_;  // a wall time, set only during recovery
};

}  // namespace bindd
