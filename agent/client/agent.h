// A connection to the agent that survives a restart of the agent.
//
//   BINDD_ASSIGN(Agent agent, Agent::connect({.deadline = 5000}));
//   BINDD_ASSIGN(const Grant grant, agent.call(AcquireCall{.job = "42"}));
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <utility>

#include "agent/api/messages.h"
#include "agent/base/backoff.h"
#include "agent/client/client.h"

namespace bindd {

struct AgentOptions {
  std::string socket = default_socket_path();
  // Start or use the caller's own agent, unless the agent at `socket` serves the caller.
  bool user = false;
  // How long a call may take. Its repeats count, but its time in the agent's queue does not.
  std::optional<Milliseconds> deadline;
};

class Agent {
 public:
  static Result<Agent> connect(const AgentOptions& options);

  // If the connection breaks, the call is sent again until the deadline. The call keeps its id, so
  // it takes effect once. `more` asks for a stream of answers, and the first answer is returned.
  template <typename Call>
  Result<typename Call::Answer> call(const Call& first, bool more = false) {
    // NOLINTNEXTLINE(performance-unnecessary-copy-initialization): a timeout shrinks
    Call call = first;
    CallTimer timer(deadline_);
    if constexpr (requires { call.wait; }) {
      if (call.wait) timer.queue(call.timeout);
    }
    for (const CallId id = new_call_id();;) {
      client_->set_timeout(timer.begin());
      const Result<> sent = client_->send(call, {id, more});
      if (sent && on_waiting_) tell_of_waiting(id);
      auto answer = sent ? client_->receive<typename Call::Answer>() : sent.error();
      if (answer || !is_lost(answer.error()) || !timer.pause()) return answer;
      BINDD_TRY(reopen(timer.until()));
      if constexpr (requires { call.wait; }) {
        if (call.timeout) call.timeout = timer.queue_time_left();
      }
    }
  }

  // The listener hears once why the next call waits, if that call's answer does not come soon.
  void on_waiting(std::function<void(const WaiterInfo&)> listener) {
    on_waiting_ = std::move(listener);
  }

  // The present connection, for reading a stream of answers or the details of an error.
  Client& client() { return *client_; }
  const std::string& socket() const { return socket_; }

 private:
  // The time that one call has left.
  class CallTimer {
   public:
    explicit CallTimer(Milliseconds deadline)
        : deadline_(deadline), backoff_(steady_now() + deadline) {}
    void queue(std::optional<Milliseconds> timeout);

    // Starts an attempt, and returns how long the attempt may wait for its answer.
    std::optional<Milliseconds> begin();
    // Sleeps after a failed attempt. Returns false if there is no time for another attempt.
    bool pause();
    Milliseconds until() const { return steady_now() + backoff_.left(); }
    Milliseconds queue_time_left() const { return queue_time_ ? queue_time_->left() : 0; }

   private:
    Milliseconds deadline_;
    Backoff backoff_;
    bool queues_ = false;
    std::optional<Backoff> queue_time_;
    Milliseconds began_ = 0;
    std::optional<Milliseconds> limit_;
  };

  Agent() = default;
  Result<> open(Milliseconds until);
  Result<> reopen(Milliseconds until);
  void tell_of_waiting(CallId id);
  // Whether the call failed without an answer from the agent.
  bool is_lost(const Error& error) const;

  std::string socket_;
  std::optional<std::string> system_socket_;  // where `socket_` is the caller's own agent's
  Milliseconds deadline_ = 0;
  std::optional<Client> client_;
  std::function<void(const WaiterInfo&)> on_waiting_;
};

}  // namespace bindd
