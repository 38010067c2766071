#include "agent/api/varlink.h"

#include <algorithm>
#include <array>
#include <utility>

#include "agent/api/decode.h"

namespace bindd {
namespace {

constexpr std::string_view kCallIdKey = "io.bindd.call_id";

using ErrorName = std::pair<ErrorKind, std::string_view>;

constexpr std::array<ErrorName, 8> kErrorNames = {{
    {ErrorKind::kBusy, "io.bindd.Agent.Busy"},
    {ErrorKind::kNever, "io.bindd.Agent.Never"},
    {ErrorKind::kInvalid, "io.bindd.Agent.Invalid"},
    {ErrorKind::kConfig, "io.bindd.Agent.Invalid"},
    {ErrorKind::kNotFound, "io.bindd.Agent.NotFound"},
    {ErrorKind::kDenied, "io.bindd.Agent.NotPermitted"},
    {ErrorKind::kEnforcement, "io.bindd.Agent.NotEnforced"},
    {ErrorKind::kUnreachable, "io.bindd.Agent.Unavailable"},
}};

}  // namespace

Result<MethodCall> open_envelope(std::string_view message) {
  BINDD_ASSIGN(json::object envelope, parse_json_object(message));
  MethodCall call;
  ObjectReader in(envelope, "");
  const Decoder read{in};
  read({"method"}, call.method);
  read({"more"}, call.more);
  read({"oneway"}, call.oneway);
  read({kCallIdKey}, call.id);
  if (call.method.empty() || !envelope.at("method").is_string())
    return invalid("method: a name such as io.bindd.Agent.Status is needed");
  BINDD_TRY(in.first_failure());
  if (json::value* given = envelope.if_contains("parameters"); given && !given->is_null()) {
    if (!given->is_object()) return invalid("parameters: an object is expected");
    call.parameters = std::move(given->get_object());
  }
  return call;
}

std::string encode_call(std::string_view method, std::string_view parameters, bool more,
                        CallId id) {
  return fmt::format(R"({{"method":"{}.{}","parameters":{}{}{}}}{})", kInterface, method,
                     parameters, more ? R"(,"more":true)" : "",
                     id == 0 ? "" : fmt::format(R"(,"{}":{})", kCallIdKey, id), '\0');
}

std::string reply_end(bool continues) {
  return std::string(continues ? R"(,"continues":true})" : "}") + '\0';
}

std::string encode_reply(const Reply& reply, bool continues) {
  constexpr size_t kEnvelope = 96;
  std::string message;
  message.reserve(reply.parameters.size() + kEnvelope);
  if (reply.error.empty()) {
    message += kReplyStart;
  } else {
    message += fmt::format(R"({{"error":"{}","parameters":)", reply.error);
  }
  (message += reply.parameters) += reply_end(continues);
  return message;
}

Reply to_reply(const Error& error, std::vector<StageInfo> explain) {
  Failure failure = Failure::of(error);
  failure.explain = std::move(explain);
  const auto* known = std::ranges::find(kErrorNames, error.kind, &ErrorName::first);
  return {encode(failure), std::string(known->second)};
}

Reply varlink_error(std::string_view name, std::string_view key, std::string_view value) {
  json::object parameters;
  parameters[key] = value;
  return {json::serialize(parameters), fmt::format("org.varlink.service.{}", name)};
}

Result<json::object> open_reply(std::string_view message, std::optional<Failure>& failure) {
  Result<json::object> envelope = parse_json_object(message);
  if (!envelope)
    return Error{ErrorKind::kUnreachable, "the agent's answer is " + envelope.error().message};
  json::object parameters;
  if (json::object* given = (*envelope)["parameters"].if_object()) parameters = std::move(*given);
  const json::string* name = (*envelope)["error"].if_string();
  if (!name) return parameters;

  const Result<Failure> said = decode_answer<Failure>(parameters);
  failure = said ? *said : Failure();
  const auto* known = std::ranges::find(kErrorNames, std::string_view(*name), &ErrorName::second);
  if (known == kErrorNames.end())
    return invalid(printable(fmt::format("{} {}", *name, json::serialize(parameters))));
  return Error{known->first, failure->refused.empty() ? failure->error : failure->reason};
}

}  // namespace bindd
