// Varlink on the listening socket. Root's calls are taken as they come. All other work is done in
// slices, in which the users take turns, so that root waits for one slice however many connections
// a user has. A client that has not read its last answer gets no turn. A walk over a job's
// processes cannot be sliced, so it pauses for root instead: see agent/enforce/pause.h.
#pragma once

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <vector>

#include "agent/daemon/connection.h"
#include "agent/daemon/event_loop.h"
#include "agent/daemon/gpu_survey.h"
#include "agent/daemon/listener.h"
#include "agent/daemon/verifier.h"
#include "agent/enforce/descriptor_quota.h"
#include "agent/service/service.h"

namespace bindd {

class Server : private Subscriber {
 public:
  Server(EventLoop& loop, Listener& listener, Service& service, ProcessTracker& tracker);

  // Finds Caller::cpus for each process that connects.
  using CallersCpus = std::function<std::optional<CpuSet>(pid_t)>;

  Result<> start(CallersCpus callers_cpus);
  // Works on the answers that have come due. Call this after every event.
  void advance();
  // Sends the present state to the watchers.
  void publish();
  // Does `action` now. If a walk is paused, `action` runs after the call that made the walk.
  void after_walk(std::function<void()> action);

  // Call this when the listener has a new socket.
  Result<> accept_from_listener();

  // The revision rises whenever Status may say something new.
  uint64_t revision() const { return revision_; }
  bool has_clients() const { return !peers_.empty(); }
  bool has_watchers() const { return !watchers_.empty(); }

 private:
  struct PendingCall {
    CallContext context;
    std::string method;  // without the interface's name
    json::object parameters;
    size_t bytes = 0;
    bool has_new_ruling = false;
    std::optional<Unfinished> unfinished;
    std::optional<size_t> last_answer;  // a hash, so that a watcher gets no answer twice
  };

  // Watches the process whose end also ends a call's wait.
  struct AnchorWatch {
    UniqueFd pidfd;
    QuotaShare share;
    EventSource source;
  };

  struct Peer {
    Ticket ticket;
    Connection connection;
    Caller caller;
    EventSource source;
    QuotaShare share;
    std::optional<PendingCall> pending;  // a call that is not answered yet, or a watch
    std::optional<AnchorWatch> anchor;
    std::optional<HostReport::Reader> reader;  // reads the report that is being sent
    bool oneway = false;
    bool is_watching = false;
    bool is_in_turns = false;
    uint64_t published = 0;  // the last revision that this peer has seen
    size_t charged = 0;      // this peer's part of its user's buffered bytes
  };
  struct Usage {
    size_t connections = 0;
    size_t buffered = 0;
    std::map<const HostReport*, int> readers;
  };

  void on_binding(const Event& /*event*/, const Binding& /*binding*/) override { ++revision_; }
  void on_reservation(const Event& /*event*/, const Reservation& /*held*/) override { ++revision_; }
  void on_site() override { ++revision_; }
  void on_notice() override { ++revision_; }

  // Returns false if no client was waiting.
  bool accept();
  Result<> check_room_for(const Caller& caller);
  void on_ready(Ticket ticket, uint32_t events);
  void read_call(Peer& peer, bool hung_up);
  Result<> take_call(Peer& peer, bool hung_up);
  void dispatch(Peer& peer);
  void on_ruling(Ticket ticket, Ruling ruling);
  void call_again(Ticket ticket);
  void watch_anchor(Peer& peer, const ProcessId& anchor);
  void on_anchor_end(Peer& peer);
  void answer(Peer& peer, const Reply& reply);
  void stop_watching(Peer& peer);

  void with_pauses(const auto& work);
  void serve_during_pause();
  void after_walk(Ticket ticket, void (Server::*action)(Peer&));
  void dispatch_postponed(Peer& peer);

  // Each of these three functions does one slice of its work.
  void serve_waiters();
  void make_report();
  void give_turns();

  std::optional<uid_t> next_in_turn() const;
  void rest(uid_t user, Milliseconds began);
  void await_turn(Peer& peer);
  void take_turn(Peer& peer, const HasTime& has_time);

  void start_reading(Peer& peer, HostReport::Reader reader);
  void send_report(Peer& peer);
  void stop_reading(Peer& peer);

  // Sets what the peer waits for next, or closes it. The peer may be gone afterwards.
  void settle(Peer& peer);
  void close(Peer& peer);
  bool is_behind(const Peer& peer) const;

  EventLoop& loop_;
  Listener& listener_;
  Service& service_;
  ProcessTracker& tracker_;
  Verifier verifier_;
  GpuSurvey gpu_survey_{loop_, service_, tracker_, [this](Ticket ticket) { call_again(ticket); }};
  CallersCpus callers_cpus_;
  EventSource accepting_;
  EventSource next_slice_;
  Ticket next_ticket_ = 1;
  std::map<Ticket, Peer> peers_;
  std::set<Ticket> watchers_;
  std::map<uid_t, Usage> usage_;  // of unprivileged users

  uint64_t revision_ = 0;
  uint64_t announced_ = 0;  // the revision that every watcher should get
  bool is_behind_on_waiters_ = false;
  bool is_making_report_ = false;
  std::map<Ticket, Reported> awaiting_report_;
  std::map<uid_t, std::deque<Ticket>> turns_;
  uid_t last_in_turn_ = 0;
  std::map<uid_t, EventSource> resting_;  // for each resting user, the timer that ends the rest
  std::vector<std::function<void()>> after_walk_;
};

}  // namespace bindd
