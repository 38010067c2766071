// The blocking Varlink client. It raises no signal, and throws only if memory runs out.
//
//   BINDD_ASSIGN(Client agent, Client::connect(default_socket_path(), 10'000));
//   BINDD_ASSIGN(const Grant grant, agent.call(AcquireCall{.job = "42"}));
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "agent/api/decode.h"
#include "agent/api/encode.h"
#include "agent/api/framing.h"
#include "agent/api/json.h"
#include "agent/api/messages.h"
#include "agent/api/varlink.h"
#include "agent/base/file.h"
#include "agent/base/result.h"
#include "agent/base/time_text.h"

namespace bindd {

inline constexpr std::string_view kSystemSocket = "/run/bindd/bindd.sock";

// Returns $BINDD_SOCKET, or else the socket of the system's agent.
std::string default_socket_path();

// A random id for a call that may be sent more than once.
CallId new_call_id();

struct CallOptions {
  CallId id = 0;
  bool more = false;  // asks for a stream of answers; receive() returns the later answers
};

class Client {
 public:
  // `timeout` limits the connecting, and then each call. No timeout means no limit. A timeout and a
  // lost connection are both kUnreachable.
  static Result<Client> connect(const std::string& path, std::optional<Milliseconds> timeout);
  void set_timeout(std::optional<Milliseconds> timeout) { timeout_ = timeout; }

  template <Message Call>
  Result<typename Call::Answer> call(const Call& call, CallOptions options = {}) {
    BINDD_TRY(send(Call::kMethod, encode(call), options));
    return receive<typename Call::Answer>();
  }

  // The two halves of call(), for a caller that has something to do in between.
  template <Message Call>
  Result<> send(const Call& call, CallOptions options) {
    return send(Call::kMethod, encode(call), options);
  }
  template <Message Answer>
  Result<Answer> receive() {
    BINDD_ASSIGN(const json::object parameters, receive());
    return decode_answer<Answer>(parameters).context("the agent's answer");
  }

  // The details of the last error, or nothing if the error did not come from the agent.
  const std::optional<Failure>& failure() const { return failure_; }

  int fd() const { return socket_.get(); }

 private:
  Client(UniqueFd socket, std::optional<Milliseconds> timeout);
  Result<> send(std::string_view method, std::string_view parameters, CallOptions options);
  Result<json::object> receive();
  Result<> await(short events, std::optional<Milliseconds> deadline) const;

  UniqueFd socket_;
  std::optional<Milliseconds> timeout_;
  FrameReader frames_;
  std::optional<Failure> failure_;
};

}  // namespace bindd
