// Varlink's envelopes, and the names of the agent's errors.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "agent/api/answers.h"
#include "agent/api/encode.h"
#include "agent/api/json.h"

namespace bindd {

inline constexpr std::string_view kInterface = "io.bindd.Agent";

struct MethodCall {
  std::string method;  // includes the interface's name
  json::object parameters;
  bool more = false;
  bool oneway = false;
  CallId id = 0;
};

struct Reply {
  std::string parameters;  // a JSON object
  std::string error;       // empty for success
};

template <Message Answer>
Reply to_reply(const Answer& answer) {
  return {encode(answer)};
}
Reply to_reply(const Error& error, std::vector<StageInfo> explain = {});
// An error of org.varlink.service. Each of those errors has one parameter.
Reply varlink_error(std::string_view name, std::string_view key, std::string_view value);

// Both messages end in their NUL byte.
std::string encode_call(std::string_view method, std::string_view parameters, bool more,
                        CallId id = 0);
std::string encode_reply(const Reply& reply, bool continues = false);
// The text before and after the parameters of a successful reply that is sent in pieces.
inline constexpr std::string_view kReplyStart = R"({"parameters":)";
std::string reply_end(bool continues);

// Both functions take a message without its NUL byte.
Result<MethodCall> open_envelope(std::string_view message);
// Returns the reply's parameters. If the reply is an error, its parameters go into `failure`.
Result<json::object> open_reply(std::string_view message, std::optional<Failure>& failure);

}  // namespace bindd
