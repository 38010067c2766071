// The blocking Varlink client. It raises no signal, and throws only if memory runs out.
//
//   BINDD_ASSIGN(Client agent, Client::connect(default_socket_path(), 10'000));
//   BINDD_ASSIGN(const json::object grant, agent.call("Acquire", {{"job", "42"}}));
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "agent/api/framing.h"
#include "agent/api/json.h"
#include "agent/base/file.h"
#include "agent/base/result.h"
#include "agent/base/time_text.h"

namespace bindd {

inline constexpr std::string_view kSystemSocket = "/run/bindd/bindd.sock";

// $BINDD_SOCKET, else the system agent's.
std::string default_socket_path();

class Client {
 public:
  // `timeout` bounds the connection and then each call; nothing means no limit. A timeout, like a
  // lost connection, is kUnreachable.
  static Result<Client> connect(const std::string& path, std::optional<Milliseconds> timeout);
  void set_timeout(std::optional<Milliseconds> timeout) { timeout_ = timeout; }

  // `method` is a method of io.bindd.Agent, without the interface's name.
  Result<json::object> call(std::string_view method, const json::object& parameters,
                            bool more = false);
  // For a stream of answers: send with `more`, then receive each.
  Result<> send(std::string_view method, const json::object& parameters, bool more = false);
  Result<json::object> receive();

  // The parameters of the last error that the agent sent.
  const json::object& error_parameters() const { return error_parameters_; }
  int fd() const { return socket_.get(); }

 private:
  Client(UniqueFd socket, std::optional<Milliseconds> timeout);
  Result<> await(short events, std::optional<Milliseconds> deadline) const;
  Result<json::object> read_reply(std::string_view message);

  UniqueFd socket_;
  std::optional<Milliseconds> timeout_;
  FrameReader frames_;
  json::object error_parameters_;
};

}  // namespace bindd
