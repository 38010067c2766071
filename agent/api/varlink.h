// Varlink's envelopes, and the names of the agent's errors.
#pragma once

#include <string>
#include <string_view>

#include "agent/api/json.h"
#include "agent/base/result.h"

namespace bindd {

inline constexpr std::string_view kInterface = "io.bindd.Agent";

// A client that sends a call again, not knowing what became of it, gives it the same random id.
// That goes in the envelope, where an older agent ignores it. 0 is no id.
using CallId = uint64_t;

struct MethodCall {
  std::string method;  // with its interface
  json::object parameters;
  bool more = false;
  bool oneway = false;
  CallId id = 0;
};

struct Reply {
  json::object parameters;
  std::string error;  // empty for success
};

Result<MethodCall> open_envelope(std::string_view message);
// Each ends in its NUL byte.
std::string encode_call(std::string_view method, std::string_view parameters, bool more,
                        CallId id = 0);
std::string encode_reply(const Reply& reply, bool continues = false);

Reply to_reply(const Error& error);
Reply to_reply(Result<json::object> result);
Error to_error(const Reply& reply);

}  // namespace bindd
