#include "agent/daemon/server.h"

#include <sys/socket.h>

#include <algorithm>
#include <chrono>

#include "agent/base/text.h"
#include "agent/daemon/introspection.h"
#include "agent/daemon/slice.h"
#include "agent/enforce/pause.h"
#include "agent/enforce/process.h"

namespace bindd {
namespace {

constexpr size_t kMostConnectionsOfAUser = 4096;
constexpr int kMostAcceptedAtOnce = 256;
constexpr size_t kMostBufferedForAUser = size_t{64} << 20;
constexpr std::chrono::microseconds kForWaiters(2000);
constexpr std::chrono::microseconds kForTurns(400);
constexpr std::chrono::microseconds kForAPause(4000);
constexpr std::chrono::milliseconds kLongTurn(25);

Reply over_the_memory_limit() {
  return to_reply(
      Error{ErrorKind::kDenied, "this user's unfinished messages pass the limit of 64 MiB"});
}

bool is_privileged(uid_t user) { return user == 0 || user == geteuid(); }

// A client that gave up on its answer would never release the grant.
bool needs_listener(std::string_view method, bool oneway) {
  return !oneway && method != ReleaseCall::kMethod;
}

// A user's socket is reported once, and then again only after settle(). Otherwise every pass of the
// event loop would list all the sockets that await their turn.
uint32_t events_for(const Caller& caller, uint32_t events) {
  return caller.privileged ? events : events | EPOLLET;
}

}  // namespace

Server::Server(EventLoop& loop, Listener& listener, Service& service, ProcessTracker& tracker)
    : loop_(loop),
      listener_(listener),
      service_(service),
      tracker_(tracker),
      verifier_(loop,
                [this](Ticket ticket, Ruling ruling) { on_ruling(ticket, std::move(ruling)); }) {
  service_.subscribe(*this);
}

Result<> Server::start(CallersCpus callers_cpus) {
  callers_cpus_ = std::move(callers_cpus);
  BINDD_ASSIGN(next_slice_, loop_.timer(EventLoop::Clock::kSinceBoot, [] {}));
  return accept_from_listener();
}

Result<> Server::accept_from_listener() {
  // Root's connection may be the last of many, and must not wait for a slice after each of them.
  const auto accept_some = [this](uint32_t) {
    for (int accepted = 0; accepted < kMostAcceptedAtOnce && accept();) ++accepted;
  };
  BINDD_ASSIGN(accepting_, loop_.on_ready(listener_.fd(), EPOLLIN, accept_some));
  return Done{};
}

Result<> Server::check_room_for(const Caller& caller) {
  if (caller.privileged) return Done{};
  const auto usage = usage_.find(caller.uid);
  if (usage != usage_.end() && usage->second.connections >= kMostConnectionsOfAUser) {
    return Error{ErrorKind::kDenied, fmt::format("user {} has reached the limit of {} connections",
                                                 caller.uid, kMostConnectionsOfAUser)};
  }
  return check_quota();
}

bool Server::accept() {
  Connection connection(listener_.accept());
  ucred credentials{};
  socklen_t size = sizeof credentials;
  if (getsockopt(connection.fd(), SOL_SOCKET, SO_PEERCRED, &credentials, &size) != 0) return false;
  Caller caller{.uid = credentials.uid, .privileged = is_privileged(credentials.uid)};
  if (const Result<> room = check_room_for(caller); !room) {
    connection.send(encode_reply(to_reply(room.error())));
    return true;
  }
  // Now, before the pid can pass to another process.
  if (const Result<ProcessId> process = tracker_.identify(credentials.pid)) {
    caller.process = *process;
    caller.cpus = callers_cpus_(process->pid);
  }

  const Ticket ticket = next_ticket_++;
  Result<EventSource> source =
      loop_.on_ready(connection.fd(), events_for(caller, EPOLLIN),
                     [this, ticket](uint32_t events) { on_ready(ticket, events); });
  if (!source) return true;
  peers_.emplace(ticket, Peer{ticket, std::move(connection), caller, *std::move(source),
                              caller.privileged ? QuotaShare() : QuotaShare::take()});
  if (!caller.privileged) ++usage_[caller.uid].connections;
  return true;
}

void Server::close(Peer& peer) {
  if (peer.pending) {
    service_.cancel(peer.ticket);
    verifier_.cancel(peer.ticket);
    awaiting_report_.erase(peer.ticket);
    stop_watching(peer);
    stop_reading(peer);
  }
  if (!peer.caller.privileged) {
    Usage& usage = usage_[peer.caller.uid];
    usage.buffered -= peer.charged;
    if (--usage.connections == 0) usage_.erase(peer.caller.uid);
  }
  peers_.erase(Ticket{peer.ticket});
}

void Server::on_ready(Ticket ticket, uint32_t events) {
  Peer& peer = peers_.at(ticket);
  const bool hung_up = (events & (EPOLLHUP | EPOLLERR)) != 0;
  // The peer must last, since the paused work may be about to answer it.
  if (is_paused() && peer.pending && (hung_up || !peer.caller.privileged)) {
    peer.source.set_events(EPOLLET);
    return after_walk(ticket, &Server::settle);
  }
  if (hung_up && peer.pending) return close(peer);
  peer.connection.flush();
  if (peer.pending || peer.connection.has_unsent()) return settle(peer);
  peer.caller.privileged ? read_call(peer, hung_up) : await_turn(peer);
}

void Server::read_call(Peer& peer, bool hung_up) {
  const Result<> taken = take_call(peer, hung_up);
  if (taken) return settle(peer);
  peer.connection.send(encode_reply(to_reply(taken.error())));
  close(peer);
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
  if (hung_up && needs_listener(method, call->oneway)) return Done{};
  peer.is_watching = call->more && !call->oneway &&
                     (method == FitCall::kMethod || method == JobStatusCall::kMethod);
  if (peer.is_watching) watchers_.insert(peer.ticket);
  peer.pending = {{peer.ticket, peer.caller, call->id, read_clocks()},
                  std::move(method),
                  std::move(call->parameters),
                  message->size()};
  if (!gpu_survey_.holds_back(peer.ticket, peer.pending->method, peer.pending->parameters))
    dispatch(peer);
  return Done{};
}

void Server::dispatch(Peer& peer) {
  PendingCall& call = *peer.pending;
  const auto start = std::chrono::steady_clock::now();
  const Moment now = read_clocks();
  // The loop may not have come to the end of a process that the caller has already seen.
  service_.catch_up(now);
  Response response = service_.handle(call.context, call.method, call.parameters, now);
  if (std::holds_alternative<Postponed>(response))
    return after_walk(peer.ticket, &Server::dispatch_postponed);
  if (auto* question = std::get_if<Question>(&response)) {
    verifier_.ask(peer.ticket, question->uid, *service_.site().config().verifier,
                  encode(*question) + '\n');
    return;
  }
  if (call.method == AcquireCall::kMethod) {
    const auto took = std::chrono::steady_clock::now() - start;
    service_.stats().count_latency(took / std::chrono::microseconds(1));
  }
  if (const auto* reply = std::get_if<Reply>(&response)) {
    answer(peer, *reply);
  } else if (const auto* queued = std::get_if<Queued>(&response)) {
    if (queued->anchor) watch_anchor(peer, *queued->anchor);
  } else if (peer.oneway) {
    peer.pending.reset();
  } else if (auto* unfinished = std::get_if<Unfinished>(&response)) {
    call.unfinished = std::move(*unfinished);
  } else {
    awaiting_report_.emplace(peer.ticket, std::get<Reported>(response));
  }
}

void Server::watch_anchor(Peer& peer, const ProcessId& anchor) {
  const auto on_end = [this, &peer](uint32_t) {
    peer.anchor->source = {};
    after_walk(peer.ticket, &Server::on_anchor_end);
  };
  Result<UniqueFd> pidfd = open_process(anchor).context("-pid");
  Result<EventSource> source =
      pidfd ? loop_.on_ready(pidfd->get(), EPOLLIN, on_end) : pidfd.error();
  if (!source) return answer(peer, service_.turn_away(peer.ticket, source.error()));
  source->make_urgent();
  peer.anchor = {*std::move(pidfd), QuotaShare::take(), *std::move(source)};
}

void Server::on_anchor_end(Peer& peer) {
  if (!peer.anchor) return;  // the call has left the queue meanwhile
  answer(peer,
         service_.turn_away(peer.ticket, {ErrorKind::kNotFound, "-pid: that process has ended"}));
  settle(peer);
}

void Server::on_ruling(Ticket ticket, Ruling ruling) {
  peers_.at(ticket).pending->context.ruling = std::move(ruling);
  call_again(ticket);
}

// What the call has waited for is there, and the call is made in its user's next turn.
void Server::call_again(Ticket ticket) {
  const auto peer = peers_.find(ticket);
  if (peer == peers_.end()) return;
  peer->second.pending->has_new_ruling = true;
  settle(peer->second);
}

void Server::answer(Peer& peer, const Reply& reply) {
  if (!reply.error.empty()) stop_watching(peer);
  bool is_news = true;
  if (peer.is_watching) {
    const size_t hash = std::hash<std::string>()(reply.parameters);
    is_news = std::exchange(peer.pending->last_answer, hash) != hash;
  }
  if (is_news && !peer.oneway) peer.connection.send(encode_reply(reply, peer.is_watching));
  peer.published = revision();
  peer.anchor.reset();
  if (!peer.is_watching) peer.pending.reset();
}

void Server::stop_watching(Peer& peer) {
  watchers_.erase(peer.ticket);
  peer.is_watching = false;
}

void Server::settle(Peer& peer) {
  Connection& connection = peer.connection;
  if (!peer.caller.privileged) {
    size_t& buffered = usage_[peer.caller.uid].buffered;
    const size_t own = connection.buffered() + (peer.pending ? peer.pending->bytes : 0);
    buffered += own - std::exchange(peer.charged, own);
    if (buffered > kMostBufferedForAUser && own > 0) {
      if (!peer.reader) connection.send(encode_reply(over_the_memory_limit()));
      return close(peer);
    }
  }

  // A socket is nearly always writable, so that also asks for another turn.
  if (connection.has_unsent() || (!peer.pending && connection.may_have_message())) {
    peer.source.set_events(events_for(peer.caller, EPOLLOUT));
  } else if (peer.pending) {
    peer.source.set_events(0);  // a hang-up is reported all the same
    if (peer.reader || peer.pending->unfinished || peer.pending->has_new_ruling || is_behind(peer))
      await_turn(peer);
  } else if (connection.at_end()) {
    close(peer);
  } else {
    peer.source.set_events(events_for(peer.caller, EPOLLIN));
  }
}

void Server::advance() {
  // While work is left over, its slices take turns with all other events.
  const bool is_time_for_slice = !next_slice_.is_set();
  if (is_time_for_slice || !is_behind_on_waiters_) serve_waiters();
  if (is_time_for_slice) make_report();
  // Even after the last turn, the events that are ready go first. Root's call may be among them.
  const bool had_turns = next_in_turn().has_value();
  if (is_time_for_slice) give_turns();
  verifier_.start_due();
  if (had_turns || next_in_turn() || (service_.has_work() && !is_paused()) || is_making_report_ ||
      !awaiting_report_.empty())
    next_slice_.set_time(0);
}

void Server::with_pauses(const auto& work) {
  {
    const Pauses pauses([this] { serve_during_pause(); });
    work();
  }
  for (const auto& action : std::exchange(after_walk_, {})) action();
}

// Users and waiters get no turn here, since their calls could need a pause themselves.
void Server::serve_during_pause() {
  advance();
  for (Slice has_time(kForAPause); loop_.run_if_ready();) {
    advance();
    if (!has_time()) break;
  }
}

void Server::after_walk(std::function<void()> action) {
  is_paused() ? after_walk_.push_back(std::move(action)) : action();
}

void Server::after_walk(Ticket ticket, void (Server::*action)(Peer&)) {
  after_walk([this, ticket, action] {
    if (const auto peer = peers_.find(ticket); peer != peers_.end()) (this->*action)(peer->second);
  });
}

void Server::dispatch_postponed(Peer& peer) {
  if (peer.connection.has_hung_up() && needs_listener(peer.pending->method, peer.oneway))
    return close(peer);
  dispatch(peer);
  settle(peer);
}

void Server::serve_waiters() {
  if (is_paused()) return;
  const auto has_left = [this](Ticket ticket) {
    Peer& peer = peers_.at(ticket);
    if (!peer.connection.has_hung_up()) return false;
    peer.anchor.reset();  // it is about to leave the queue
    return true;
  };
  Slice has_time(kForWaiters);
  // A retry may walk for a second. So each answer goes out, and the clocks are read, before the
  // next waiter is tried.
  const auto serve_one = [&] {
    for (const auto& [ticket, reply] :
         service_.advance(read_clocks(), has_left, [] { return false; })) {
      Peer& peer = peers_.at(ticket);
      if (reply) {
        answer(peer, *reply);
      } else {
        peer.anchor.reset();
        peer.pending->context.ruling.reset();
        dispatch(peer);
      }
      settle(peer);
    }
  };
  with_pauses([&] {
    serve_one();
    while (service_.has_work() && has_time()) serve_one();
  });
  is_behind_on_waiters_ = service_.has_work();
}

// One report serves all who ask before it is finished.
void Server::make_report() {
  if (awaiting_report_.empty() && !is_making_report_) return;
  const std::shared_ptr<const HostReport> report = service_.report(read_clocks(), Slice(kForTurns));
  is_making_report_ = !report;
  if (!report) return;
  for (const auto& [ticket, wanted] : std::exchange(awaiting_report_, {})) {
    Peer& peer = peers_.at(ticket);
    start_reading(peer, {report, wanted.brief});
    settle(peer);
  }
}

void Server::await_turn(Peer& peer) {
  if (!std::exchange(peer.is_in_turns, true)) turns_[peer.caller.uid].push_back(peer.ticket);
}

std::optional<uid_t> Server::next_in_turn() const {
  const auto is_awake = [this](const auto& user) {
    return is_paused() ? is_privileged(user.first) : !resting_.contains(user.first);
  };
  auto user = std::find_if(turns_.upper_bound(last_in_turn_), turns_.end(), is_awake);
  if (user == turns_.end()) user = std::ranges::find_if(turns_, is_awake);
  return user == turns_.end() ? std::nullopt : std::optional(user->first);
}

// A hard placement can neither be sliced nor pause. Its user then rests for as long as the call
// took, so that a prologue's several calls wait for one such call, and not for one each.
void Server::rest(uid_t user, Milliseconds began) {
  Result<EventSource> timer =
      loop_.timer(EventLoop::Clock::kSinceBoot, [this, user] { resting_.erase(uid_t{user}); });
  if (!timer) return;
  timer->set_time(2 * read_clocks().since_boot - began);
  resting_[user] = *std::move(timer);
}

void Server::give_turns() {
  for (Slice has_time(kForTurns); next_in_turn() && has_time();) {
    const uid_t uid = *next_in_turn();
    const auto user = turns_.find(uid);
    if (!is_paused()) last_in_turn_ = uid;
    const auto peer = peers_.find(user->second.front());
    user->second.pop_front();
    if (user->second.empty()) turns_.erase(user);
    if (peer == peers_.end()) continue;
    if (peer->second.caller.privileged) {
      take_turn(peer->second, std::ref(has_time));
    } else {
      const Milliseconds began = read_clocks().since_boot;
      with_pauses([&] { take_turn(peer->second, std::ref(has_time)); });
      if (has_time.is_overdue_by(kLongTurn)) rest(uid, began);
    }
    // What that call has freed goes to the waiters before the next call can take it.
    if (service_.has_work() && !is_behind_on_waiters_) serve_waiters();
  }
}

void Server::take_turn(Peer& peer, const HasTime& has_time) {
  peer.is_in_turns = false;
  if (!peer.pending) return read_call(peer, peer.connection.has_hung_up());
  if (peer.reader) {
    send_report(peer);
  } else if (const std::optional<Unfinished>& unfinished = peer.pending->unfinished) {
    if (const std::optional<Reply> reply = unfinished->go_on(has_time)) answer(peer, *reply);
  } else if (std::exchange(peer.pending->has_new_ruling, false) || is_behind(peer)) {
    if (peer.connection.has_hung_up()) return close(peer);
    dispatch(peer);
  }
  settle(peer);
}

void Server::start_reading(Peer& peer, HostReport::Reader reader) {
  if (!peer.caller.privileged) {
    // However large a report is, a user may have one.
    Usage& usage = usage_[peer.caller.uid];
    size_t kept = usage.buffered;
    for (const auto& [report, readers] : usage.readers)
      kept += report == reader.report() ? 0 : report->bytes();
    if (kept > kMostBufferedForAUser) return answer(peer, over_the_memory_limit());
    ++usage.readers[reader.report()];
  }
  peer.published = revision();
  peer.reader = std::move(reader);
}

void Server::send_report(Peer& peer) {
  std::string text(peer.reader->has_begun() ? "" : kReplyStart);
  if (peer.reader->read(text)) {
    text += reply_end(peer.is_watching);
    stop_reading(peer);
    if (!peer.is_watching) peer.pending.reset();
  }
  peer.connection.send(text);
}

void Server::stop_reading(Peer& peer) {
  if (peer.reader && !peer.caller.privileged) {
    std::map<const HostReport*, int>& readers = usage_[peer.caller.uid].readers;
    if (--readers[peer.reader->report()] == 0) readers.erase(peer.reader->report());
  }
  peer.reader.reset();
}

// A slow watcher skips to the present state once it has caught up.
bool Server::is_behind(const Peer& peer) const {
  return peer.is_watching && peer.published < announced_ && !awaiting_report_.contains(peer.ticket);
}

void Server::publish() {
  announced_ = revision();
  for (const Ticket ticket : watchers_) {
    Peer& peer = peers_.at(ticket);
    if (is_behind(peer) && !peer.connection.has_unsent()) await_turn(peer);
  }
}

}  // namespace bindd
