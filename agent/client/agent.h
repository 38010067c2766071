// A connection to the agent that outlasts its restart.
//
//   BINDD_ASSIGN(Agent agent, Agent::connect({.deadline = 5000}));
//   BINDD_ASSIGN(const Grant grant, agent.call(AcquireCall{.job = "42"}));
#pragma once

#include <optional>
#include <string>

#include "agent/api/messages.h"
#include "agent/client/backoff.h"
#include "agent/client/client.h"

namespace bindd {

struct AgentOptions {
  std::string socket = default_socket_path();
  // The caller's own agent, started on demand, unless the one at `socket` has bound the caller.
  bool user = false;
  // How long a call may take, with all its repeats but without its time in the agent's queue.
  std::optional<Milliseconds> deadline;
};

class Agent {
 public:
  static Result<Agent> connect(const AgentOptions& options);

  // If the connection breaks, the call is sent again until the deadline. It keeps its id, so it
  // has its effect once. `more` asks for a stream of answers, of which this is the first.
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
      auto answer = client_->call(call, {id, more});
      if (answer || !is_lost(answer.error()) || !timer.pause()) return answer;
      BINDD_TRY(reopen(timer.until()));
      if constexpr (requires { call.wait; }) {
        if (call.timeout) call.timeout = timer.queue_time_left();
      }
    }
  }

  // The present connection: for a stream of answers, and for the details of an error.
  Client& client() { return *client_; }
  const std::string& socket() const { return socket_; }

 private:
  // The time that one call has left.
  class CallTimer {
   public:
    explicit CallTimer(Milliseconds deadline)
        : deadline_(deadline), backoff_(steady_now() + deadline) {}
    void queue(std::optional<Milliseconds> timeout);

    // Starts an attempt, and gives how long it may wait for its answer.
    std::optional<Milliseconds> begin();
    // Sleeps after an attempt that failed. False if there is no time for another.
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
  // Whether the call failed without a word from the agent.
  bool is_lost(const Error& error) const;

  std::string socket_;
  bool own_ = false;
  Milliseconds deadline_ = 0;
  std::optional<Client> client_;
};

}  // namespace bindd
