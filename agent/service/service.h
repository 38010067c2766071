// The agent's decisions, with no socket and no clock: calls go in, and answers come out.
#pragma once

#include <list>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "agent/api/varlink.h"
#include "agent/service/admission.h"
#include "agent/service/answers.h"

namespace bindd {

// The transport's name for a call that is answered later.
using Ticket = uint64_t;

struct Call {
  Ticket ticket = 0;
  Caller caller;
  std::string method;  // without the interface's name
  json::object parameters;
  std::optional<Verdict> verdict;
  std::optional<Now> arrival;  // when it was first made, if it may be made again
};

// The call waits; advance() will return its answer.
struct Queued {};
// Give this to the site's verifier, and then make the call again with its verdict.
struct Question {
  uid_t owner = 0;
  std::string text;
};
using Outcome = std::variant<Reply, Queued, Question>;

class Service {
 public:
  Service(Site site, ProcessTracker& tracker, Controller& controller, Store* store, Log log);
  Service(const Service&) = delete;
  Service& operator=(const Service&) = delete;

  void recover(Now now);
  // The configuration or the host has changed. Jobs keep their CPUs.
  void change_site(Site site);
  // A fault of the host as a whole, for status to show. Empty text takes it back.
  void set_warning(const std::string& topic, std::string text);

  Outcome handle(const Call& call, Now now);
  void cancel(Ticket ticket);
  void reclaim_reported() { keeper_.reclaim_reported(); }
  // Ends what is due and serves the waiters. Call it after anything has happened. `has_left`
  // says that a waiter is gone, even if its cancel() has yet to come. A ticket without a reply
  // means that its call is to be made again, without its verdict.
  using Replies = std::vector<std::pair<Ticket, std::optional<Reply>>>;
  Replies advance(Now now, const std::function<bool(Ticket)>& has_left);

  // When advance() is next needed though nothing happens, by either clock.
  struct Alarms {
    std::optional<Milliseconds> wall;
    std::optional<Milliseconds> since_boot;
  };
  Alarms alarms(Now now) const;

  const Site& site() const { return site_; }
  const Ledger& ledger() const { return keeper_.ledger(); }
  Stats& stats() { return stats_; }
  // Rises whenever Status would say something new.
  uint64_t changes() const { return keeper_.changes() + own_changes_; }

 private:
  struct Waiter {
    Ticket ticket = 0;
    AcquireOrder call;
    GrantNumber parent = kNoParent;
    Now arrival;
    std::optional<Milliseconds> deadline;  // since boot
    std::string reason;                    // why it last did not fit
    Stage stage = Stage::kValidation;
    bool holds_up_queue = false;
    // The verifier said "busy". It is asked again at this time, or after a release.
    std::optional<Milliseconds> verify_at;
    uint64_t releases_seen = 0;
  };
  // Whether a waiter stands in the way, for each parent.
  using HeldUp = std::set<GrantNumber>;

  // acquiring.cc
  Result<Outcome> acquire(const Call& call, Now now);
  Result<Outcome> admit(Waiter& waiter, Now now);
  bool is_orphan(const Waiter& waiter) const;
  bool has_lost_anchor(const Waiter& waiter) const;
  Result<Binding> try_place(Waiter& waiter, bool held_up, Now now);
  Result<Binding> place_newcomer(Waiter& waiter, Now now);
  Result<const Binding*> commit(Waiter& waiter, Result<Binding> draft, Now now);
  Result<const Binding*> join_existing(const AcquireOrder& call);
  Reply turn_away(const Waiter& waiter, const Error& error);
  std::optional<Reply> serve(Waiter& waiter, HeldUp& held_up, Now now);
  Result<std::optional<Question>> question_for(const RequestCall& call, std::string_view method,
                                               Now now) const;

  // methods.cc
  Result<Outcome> place(const Call& call, Now now);
  Result<Outcome> reserve(const Call& call, Now now);
  Result<Outcome> attach(const Call& call, Now now);
  Result<Outcome> release(const Call& call, Now now);
  Result<Outcome> manage(const Call& call, Now now);
  Result<Outcome> reconcile(const Call& call, Now now);
  Result<Outcome> status(const Call& call, Now now);
  Result<Outcome> topology(const Call& call, Now now);
  Result<Outcome> report_stats(const Call& call, Now now);
  json::object host_status(Now now) const;

  Result<> check_size(const Call& call) const;
  void announce_reservations(Now now);
  Answers answers(Now now) const { return {site_, keeper_, now}; }
  Outcome grant_reply(const Binding& binding, Now now) const;

  Site site_;
  Keeper keeper_;
  Admission admission_;
  Stats stats_;
  Milliseconds started_ = 0;
  std::list<Waiter> waiters_;
  std::optional<uint64_t> served_at_;  // changes() when the waiters were last tried
  std::set<GrantNumber> announced_;    // the reservations that have begun
  std::map<std::string, std::set<std::string>> unknown_jobs_;  // by source
  std::map<std::string, std::string> warnings_;
  uint64_t own_changes_ = 0;
};

}  // namespace bindd
