#include "agent/daemon/server.h"

#include <sys/socket.h>

#include <chrono>

#include "agent/base/text.h"
#include "agent/daemon/introspection.h"

namespace bindd {
namespace {

constexpr size_t kMostConnectionsOfAUser = 4096;
constexpr size_t kMostBufferedForAUser = size_t{64} << 20;

}  // namespace

// Half of the descriptors are kept for root and for watching jobs.
Server::Server(EventLoop& loop, Listener& listener, Service& service, ProcessTracker& tracker,
               size_t descriptors)
    : loop_(loop),
      listener_(listener),
      service_(service),
      tracker_(tracker),
      room_for_users_(descriptors / 2),
      verifier_(loop,
                [this](Ticket ticket, Ruling ruling) { on_ruling(ticket, std::move(ruling)); }) {
  service_.subscribe(revision_);
}

Result<> Server::start(CallersCpus callers_cpus) {
  callers_cpus_ = std::move(callers_cpus);
  return accept_from_listener();
}

Result<> Server::accept_from_listener() {
  BINDD_ASSIGN(accepting_, loop_.on_ready(listener_.fd(), EPOLLIN, [this](uint32_t) { accept(); }));
  return Done{};
}

Result<> Server::check_room_for(const Caller& caller) {
  if (caller.privileged) return Done{};
  const auto usage = usage_.find(caller.uid);
  if (usage != usage_.end() && usage->second.connections >= kMostConnectionsOfAUser) {
    return Error{ErrorKind::kDenied, fmt::format("user {} has the limit of {} connections",
                                                 caller.uid, kMostConnectionsOfAUser)};
  }
  if (users_connections_ >= room_for_users_) {
    return Error{
        ErrorKind::kDenied,
        fmt::format("users have the limit of {} connections between them", room_for_users_)};
  }
  return Done{};
}

void Server::accept() {
  Connection connection(listener_.accept());
  ucred credentials{};
  socklen_t size = sizeof credentials;
  if (getsockopt(connection.fd(), SOL_SOCKET, SO_PEERCRED, &credentials, &size) != 0) return;
  Caller caller{.uid = credentials.uid,
                .privileged = credentials.uid == 0 || credentials.uid == geteuid()};
  if (const Result<> room = check_room_for(caller); !room) {
    connection.send(encode_reply(to_reply(room.error())));
    return;
  }
  // Now, before the pid can pass to another process.
  if (const Result<ProcessId> process = tracker_.identify(credentials.pid)) {
    caller.process = *process;
    caller.cpus = callers_cpus_(process->pid);
  }

  const Ticket ticket = next_ticket_++;
  Result<EventSource> source = loop_.on_ready(
      connection.fd(), EPOLLIN, [this, ticket](uint32_t events) { on_ready(ticket, events); });
  if (!source) return;
  peers_.emplace(ticket, Peer{ticket, std::move(connection), caller, *std::move(source)});
  if (!caller.privileged) {
    ++usage_[caller.uid].connections;
    ++users_connections_;
  }
}

void Server::close(Peer& peer) {
  if (peer.pending) {
    service_.cancel(peer.ticket);
    verifier_.cancel(peer.ticket);
    watchers_.erase(peer.ticket);
  }
  if (!peer.caller.privileged) {
    Usage& usage = usage_[peer.caller.uid];
    usage.buffered -= peer.charged;
    --users_connections_;
    if (--usage.connections == 0) usage_.erase(peer.caller.uid);
  }
  peers_.erase(Ticket{peer.ticket});
}

void Server::on_ready(Ticket ticket, uint32_t events) {
  Peer& peer = peers_.at(ticket);
  const bool hung_up = (events & (EPOLLHUP | EPOLLERR)) != 0;
  if (hung_up && peer.pending) return close(peer);
  peer.connection.flush();
  // A slow watcher skips to the present state once it has caught up.
  if (peer.watching && is_behind(peer)) dispatch(peer);
  if (!peer.pending && !peer.connection.has_unsent()) {
    if (const Result<> taken = take_call(peer, hung_up); !taken) {
      peer.connection.send(encode_reply(to_reply(taken.error())));
      return close(peer);
    }
  }
  settle(peer);
}

// An error means that the stream cannot be read further.
Result<> Server::take_call(Peer& peer, bool hung_up) {
  BINDD_ASSIGN(const auto message, peer.connection.next_message());
  if (!message) return Done{};
  Result<MethodCall> call = open_envelope(*message);
  peer.oneway = call && call->oneway;
  if (!call) {
    service_.stats().count({call.error()});
    answer(peer, to_reply(call.error()));
    return Done{};
  }
  const size_t dot = call->method.rfind('.');
  if (std::string_view(call->method).substr(0, dot) != kInterface) {
    answer(peer, introspect(*call));
    return Done{};
  }

  std::string method = call->method.substr(dot + 1);
  // A client that gave up on its answer would never release the grant.
  if (hung_up && !call->oneway && method != ReleaseCall::kMethod) return Done{};
  peer.watching = call->more && !call->oneway &&
                  (method == JobStatusCall::kMethod || method == FitCall::kMethod);
  peer.pending = {{peer.ticket, peer.caller, call->id, read_clocks()},
                  std::move(method),
                  std::move(call->parameters)};
  if (peer.watching) watchers_.insert(peer.ticket);
  dispatch(peer);
  return Done{};
}

Response Server::handle(const PendingCall& call) {
  const Moment now = read_clocks();
  // The loop may not have come to the end of a process that the caller has already seen.
  service_.catch_up(now);
  return service_.handle(call.context, call.method, call.parameters, now);
}

void Server::dispatch(Peer& peer) {
  const PendingCall& call = *peer.pending;
  const auto start = std::chrono::steady_clock::now();
  Response response = handle(call);
  if (auto* question = std::get_if<Question>(&response)) {
    verifier_.ask(peer.ticket, question->uid, *service_.site().config().verifier,
                  encode(*question) + '\n');
    return;
  }
  if (call.method == AcquireCall::kMethod) {
    const auto took = std::chrono::steady_clock::now() - start;
    service_.stats().count_latency(took / std::chrono::microseconds(1));
  }
  if (const auto* reply = std::get_if<Reply>(&response)) answer(peer, *reply);
}

void Server::on_ruling(Ticket ticket, Ruling ruling) {
  Peer& peer = peers_.at(ticket);
  if (peer.connection.has_hung_up()) return close(peer);
  peer.pending->context.ruling = std::move(ruling);
  dispatch(peer);
  settle(peer);
}

void Server::answer(Peer& peer, const Reply& reply) {
  if (peer.watching && !reply.error.empty()) {
    peer.watching = false;
    watchers_.erase(peer.ticket);
  }
  if (!peer.oneway) peer.connection.send(encode_reply(reply, peer.watching));
  peer.published = revision();
  if (!peer.watching) peer.pending.reset();
}

void Server::settle(Peer& peer) {
  Connection& connection = peer.connection;
  if (!peer.caller.privileged) {
    size_t& buffered = usage_[peer.caller.uid].buffered;
    buffered += connection.buffered() - peer.charged;
    peer.charged = connection.buffered();
    if (buffered > kMostBufferedForAUser && peer.charged > 0) {
      connection.send(encode_reply(to_reply(
          Error{ErrorKind::kDenied, "this user's unfinished messages pass the limit of 64 MiB"})));
      return close(peer);
    }
  }

  // A socket is nearly always writable, so that also asks for another turn.
  if (connection.has_unsent() || (!peer.pending && connection.may_have_message())) {
    peer.source.set_events(EPOLLOUT);
  } else if (peer.pending) {
    peer.source.set_events(0);  // a hang-up is reported all the same
  } else if (connection.at_end()) {
    close(peer);
  } else {
    peer.source.set_events(EPOLLIN);
  }
}

void Server::advance() {
  const auto has_left = [this](Ticket ticket) {
    return peers_.at(ticket).connection.has_hung_up();
  };
  for (const auto& [ticket, reply] : service_.advance(read_clocks(), has_left)) {
    Peer& peer = peers_.at(ticket);
    if (reply) {
      answer(peer, *reply);
    } else {
      peer.pending->context.ruling.reset();
      dispatch(peer);
    }
    settle(peer);
  }
  verifier_.start_due();
}

bool Server::is_behind(const Peer& watcher) const {
  return watcher.published != revision() && !watcher.connection.has_unsent();
}

void Server::publish() {
  // Most watchers ask the same question, and each call may be costly.
  std::map<std::string, Reply> by_method;
  for (const Ticket ticket : std::set(watchers_)) {
    Peer& peer = peers_.at(ticket);
    if (!is_behind(peer)) continue;
    if (!peer.pending->parameters.empty()) {
      dispatch(peer);
    } else {
      const auto [reply, is_new] = by_method.try_emplace(peer.pending->method);
      if (is_new) reply->second = std::get<Reply>(handle(*peer.pending));
      answer(peer, reply->second);
    }
    settle(peer);
  }
}

}  // namespace bindd
