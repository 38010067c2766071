// The way to the agent that -socket, $BINDD_SOCKET, -user and -deadline choose.
//
//   BINDD_ASSIGN(const json::object status, call_agent("Status", {}));
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "agent/client/client.h"

namespace bindd::cli {

class Agent {
 public:
  static Result<Agent> connect();

  // Every method may be repeated, so a call whose connection breaks is sent again until the
  // deadline. With "wait" among the parameters, the time in the queue does not count.
  // `more` asks for a stream of answers, of which this is the first.
  Result<json::object> call(std::string_view method, json::object parameters, bool more = false);

  // The present connection: for a stream of answers, and for the parameters of an error.
  Client& client() { return *client_; }
  const std::string& socket() const { return socket_; }

 private:
  Agent() = default;
  Result<> open(Milliseconds until);
  Result<> reopen(Milliseconds until);

  std::string socket_;
  bool own_ = false;  // the caller's own agent, which is started on demand
  Milliseconds deadline_ = 0;
  std::optional<Client> client_;
};

// Connects, and makes one call.
Result<json::object> call_agent(std::string_view method, json::object parameters);
// Calls `method` with the flags that name a job and with `others`, and prints the grant.
Result<int> call_about_job(std::string_view method, std::initializer_list<const char*> others = {});

}  // namespace bindd::cli
