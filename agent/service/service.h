// The agent's decisions, with no socket and no clock: calls go in, and answers come out.
//
//   decode → authorize → apply site policy → plan → commit (journal, enforce) → events → answer
#pragma once

#include <map>
#include <set>
#include <string>

#include "agent/service/admit/acquirer.h"
#include "agent/service/admit/naming.h"
#include "agent/service/admit/resizer.h"
#include "agent/service/queue/listing.h"
#include "agent/service/report/event_log.h"
#include "agent/service/report/history.h"
#include "agent/service/report/host_report.h"
#include "agent/service/report/stats.h"

namespace bindd {

class Service {
 public:
  // If `history_path` is empty, no history is kept.
  Service(Site site, Backends backends, Log log, std::string history_path = {},
          std::string queue_path = {});
  Service(const Service&) = delete;
  Service& operator=(const Service&) = delete;

  void subscribe(Subscriber& subscriber) { events_.subscribe(subscriber); }
  // Call this first. `last_seen` is the last wall time at which an earlier agent was running.
  void recover(Moment now, Milliseconds last_seen = 0);
  // Call this when the configuration or the host has changed. Jobs keep their CPUs.
  void change_site(Site site);
  // Applies every binding again, and logs each failure.
  void confine_all();
  // Sets a warning about the whole host, which status shows. Empty text withdraws the warning.
  void set_warning(const std::string& topic, std::string text);
  // The GPU's driver has said which processes compute on each GPU.
  void set_gpu_strangers(GpuStrangers found) { site_.set_gpu_strangers(std::move(found)); }
  // Writes what the store lacks, after a failure or the loss of its files.
  void restore_store();
  // Call this once the answers have gone out, so that no answer waits for the disk.
  void write_history() { history_.flush(); }

  // Acts on the processes that have ended and the time that has passed. Call it before handle(),
  // since a query takes the ledger as it is.
  void catch_up(Moment now);
  // `method` is without the interface's name.
  Response handle(CallContext context, std::string_view method, const json::object& parameters,
                  Moment now);
  // Serves the waiters. Call this after any event, and again while has_work() is true.
  std::vector<LateAnswer> advance(Moment now, const HasLeft& has_left, const HasTime& has_time);
  bool has_work() const { return queue_.has_work(); }
  // Both take a waiter out of the queue. cancel() gives no answer, and turn_away() gives `error`.
  void cancel(Ticket ticket) { queue_.remove(ticket); }
  Reply turn_away(Ticket ticket, const Error& error);
  // The host's status. Returns null if the time ran out, and the next call then continues.
  std::shared_ptr<const HostReport> report(Moment now, const HasTime& has_time);

  // The next time, on each clock, at which advance() must be called even if nothing happens.
  struct Alarms {
    std::optional<Milliseconds> wall;
    std::optional<Milliseconds> since_boot;
  };
  Alarms alarms() const;

  const Site& site() const { return site_; }
  const Ledger& ledger() const { return committer_.ledger(); }
  Stats& stats() { return stats_; }

 private:
  template <typename Call>
  Response dispatch(CallContext& context, const json::object& parameters, Moment now);

  Result<Response> answer(CallContext& context, AcquireCall&& call, Moment now);
  Result<Response> answer(CallContext& context, const ReserveCall& call, Moment now);
  Result<Response> answer(CallContext& context, const AttachCall& call, Moment now);
  Result<Response> answer(CallContext& context, const ReleaseCall& call, Moment now);
  Result<Response> answer(CallContext& context, const ResizeCall& call, Moment now);
  Result<Response> answer(CallContext& context, const SuspendCall& call, Moment now);
  Result<Response> answer(CallContext& context, const ResumeCall& call, Moment now);
  Result<Response> answer(CallContext& context, const RepairCall& call, Moment now);
  Result<Response> answer(CallContext& context, ReconcileCall call, Moment now);
  // The queries.
  Result<Response> answer(CallContext& context, const PlaceCall& call, Moment now);
  Result<Response> answer(CallContext& context, const JobStatusCall& call, Moment now) const;
  Result<Response> answer(CallContext& context, const WaitingCall& call, Moment now);
  Result<Response> answer(CallContext& context, const UsageCall& call, Moment now);
  Result<Response> answer(CallContext& context, const HistoryCall& call, Moment now);
  Result<Response> answer(CallContext& context, const GpuStrangersCall& call, Moment now) const;
  Result<Response> answer(CallContext& context, const FitCall& call, Moment now) const;
  Result<Response> answer(CallContext& context, const TopologyCall& call, Moment now) const;
  Result<Response> answer(CallContext& context, const StatsCall& call, Moment now) const;

  void locate(Caller& caller, std::string_view source) const;
  Result<GrantNumber> find_to_manage(const Caller& caller, const JobName& name, Include include);
  Result<GrantNumber> find_to_release(const CallContext& context, const ReleaseCall& call) const;
  Response grant_reply(const CallContext& context, GrantNumber grant, Moment now);
  HostStatus status_without_jobs(Moment now);

  Site site_;
  Backends backends_;
  Log log_;
  Events events_;
  Committer committer_{site_, backends_, events_};
  Reaper reaper_{site_, backends_, committer_};
  WaitQueue queue_;
  Restraint restraint_{queue_, ledger(), site_};
  Acquirer acquirer_{site_, backends_, committer_, reaper_, queue_, restraint_};
  Resizer resizer_{site_, backends_, committer_, reaper_, queue_, restraint_};
  History history_;
  EventLog event_log_{ledger(), log_};
  Stats stats_;
  JobLister job_lister_{ledger(), site_, backends_.tracker};
  WaiterLister waiter_lister_{queue_, ledger(), site_};

  Moment started_;
  std::set<GrantNumber> begun_;  // the reservations whose start has been announced
  // By source: the live jobs that a scheduler listed and the agent did not know, and who asked.
  std::map<std::string, std::vector<JobKey>> unknown_jobs_;
  std::map<std::string, std::string> warnings_;
};

}  // namespace bindd
