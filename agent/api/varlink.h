// Varlink's envelopes, and the names of the agent's errors.
#pragma once

#include <string>
#include <string_view>

#include "agent/api/json.h"
#include "agent/base/result.h"

namespace bindd {

inline constexpr std::string_view kInterface = "io.bindd.Agent";

struct MethodCall {
  std::string method;  // with its interface
  json::object parameters;
  bool more = false;
  bool oneway = false;
};

struct Reply {
  json::object parameters;
  std::string error;  // empty for success
};

Result<MethodCall> decode_call(std::string_view message);
// Each ends in its NUL byte.
std::string encode_call(std::string_view method, const json::object& parameters, bool more);
std::string encode_reply(const Reply& reply, bool continues = false);

Reply to_reply(const Error& error);
Reply to_reply(Result<json::object> result);
Error to_error(const Reply& reply);

}  // namespace bindd
