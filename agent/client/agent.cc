#include "agent/client/agent.h"

#include <poll.h>
#include <unistd.h>

#include "agent/client/user_agent.h"

namespace bindd {
namespace {

constexpr Milliseconds kUsualDeadline = 10'000;
// Long enough for a restart. A socket that stays deaf for longer was left by a dead agent.
constexpr Milliseconds kRestartTime = 2000;

}  // namespace

Result<Agent> Agent::connect(const AgentOptions& options) {
  Agent agent;
  agent.socket_ = options.socket;
  agent.deadline_ = options.deadline.value_or(kUsualDeadline);

  const Milliseconds start = steady_now();
  const Result<> opened = agent.open(start + agent.deadline_);
  if (options.user && !(opened && serves_caller(*agent.client_))) {
    BINDD_ASSIGN(agent.socket_, user_agent_socket());
    agent.system_socket_ = options.socket;
    BINDD_TRY(agent.open(steady_now() + agent.deadline_));
  } else if (!opened) {
    if (access(agent.socket_.c_str(), F_OK) != 0) return opened.error();
    BINDD_TRY(agent.reopen(start + options.deadline.value_or(kRestartTime)));
  }
  return agent;
}

Result<> Agent::open(Milliseconds until) {
  BINDD_ASSIGN(client_, system_socket_ ? connect_user_agent(socket_, *system_socket_, until)
                                       : Client::connect(socket_, Backoff(until).left()));
  client_->set_timeout(deadline_);
  return Done{};
}

Result<> Agent::reopen(Milliseconds until) {
  for (Backoff backoff(until);;) {
    Result<> opened = open(until);
    if (opened || opened.error().kind != ErrorKind::kUnreachable || !backoff.pause()) return opened;
  }
}

// The call may not be in the queue yet, for example while the site's verifier runs.
void Agent::tell_of_waiting(CallId id) {
  constexpr int kFirstPause = 100;
  constexpr int kLastPause = 3200;
  for (int pause = kFirstPause; pause <= kLastPause; pause *= 2) {
    pollfd answer{client_->fd(), POLLIN, 0};
    if (poll(&answer, 1, pause) > 0) return;
    Result<Client> second = Client::connect(socket_, deadline_);
    const Result<WaiterInfo> waiter =
        second ? second->call(WaitingCall{.call = id}) : second.error();
    if (waiter) return std::exchange(on_waiting_, nullptr)(*waiter);
    if (waiter.error().kind != ErrorKind::kNotFound) return;
  }
}

bool Agent::is_lost(const Error& error) const {
  return error.kind == ErrorKind::kUnreachable && !client_->failure();
}

void Agent::CallTimer::queue(std::optional<Milliseconds> timeout) {
  queues_ = true;
  if (timeout) queue_time_.emplace(steady_now() + *timeout);
}

std::optional<Milliseconds> Agent::CallTimer::begin() {
  began_ = steady_now();
  if (!queues_) limit_ = backoff_.left();
  if (queue_time_) limit_ = queue_time_->left() + deadline_;
  return limit_;
}

bool Agent::CallTimer::pause() {
  const Milliseconds waited = steady_now() - began_;
  if (limit_ && waited >= *limit_) return false;
  if (queues_) backoff_.extend(waited);
  return backoff_.pause();
}

}  // namespace bindd
