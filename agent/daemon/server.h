// Varlink on the listening socket. Each client gets one call a turn, and none while it has not read
// its last answer, so that a slow, silent or flooding one delays no other.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>

#include "agent/daemon/connection.h"
#include "agent/daemon/event_loop.h"
#include "agent/daemon/listener.h"
#include "agent/daemon/revision.h"
#include "agent/daemon/verifier.h"
#include "agent/service/service.h"

namespace bindd {

class Server {
 public:
  // `descriptors` is how many the process may have open.
  Server(EventLoop& loop, Listener& listener, Service& service, ProcessTracker& tracker,
         size_t descriptors);

  // Gives Caller::cpus for each process that connects.
  using CallersCpus = std::function<std::optional<CpuSet>(pid_t)>;

  Result<> start(CallersCpus callers_cpus);
  // Sends the answers that have come due. Call it after every event.
  void advance();
  // Tells the watchers of the present state.
  void publish();

  // The listener has a new socket.
  Result<> accept_from_listener();

  uint64_t revision() const { return revision_.number(); }
  bool has_clients() const { return !peers_.empty(); }
  bool has_watchers() const { return !watchers_.empty(); }

 private:
  struct PendingCall {
    CallContext context;
    std::string method;  // without the interface's name
    json::object parameters;
  };

  struct Peer {
    Ticket ticket;
    Connection connection;
    Caller caller;
    EventSource source;
    std::optional<PendingCall> pending;  // not answered yet, or a watch
    bool oneway = false;
    bool watching = false;
    uint64_t published = 0;  // the revision that it has seen
    size_t charged = 0;      // of its user's buffered bytes
  };
  struct Usage {
    size_t connections = 0;
    size_t buffered = 0;
  };

  void accept();
  Result<> check_room_for(const Caller& caller);
  void on_ready(Ticket ticket, uint32_t events);
  Result<> take_call(Peer& peer, bool hung_up);
  Response handle(const PendingCall& call);
  void dispatch(Peer& peer);
  void on_ruling(Ticket ticket, Ruling ruling);
  void answer(Peer& peer, const Reply& reply);
  // Sets what the peer waits for next, or closes it. The peer may be gone afterwards.
  void settle(Peer& peer);
  void close(Peer& peer);
  bool is_behind(const Peer& watcher) const;

  EventLoop& loop_;
  Listener& listener_;
  Service& service_;
  ProcessTracker& tracker_;
  size_t room_for_users_;
  Verifier verifier_;
  Revision revision_;
  CallersCpus callers_cpus_;
  EventSource accepting_;
  Ticket next_ticket_ = 1;
  std::map<Ticket, Peer> peers_;
  std::set<Ticket> watchers_;
  std::map<uid_t, Usage> usage_;  // of unprivileged users
  size_t users_connections_ = 0;
};

}  // namespace bindd
