#include "agent/api/varlink.h"

#include <array>
#include <utility>

#include "agent/base/text.h"

namespace bindd {
namespace {

constexpr std::string_view kCallIdKey = "io.bindd.call_id";

constexpr std::array<std::pair<ErrorKind, std::string_view>, 8> kErrorNames = {{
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
  MethodCall call{.method = std::string(text_at(envelope, "method")),
                  .more = flag_at(envelope, "more"),
                  .oneway = flag_at(envelope, "oneway"),
                  .id = static_cast<CallId>(integer_at(envelope, kCallIdKey))};
  if (call.method.empty()) return invalid("method: a name such as io.bindd.Agent.Status is needed");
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

std::string encode_reply(const Reply& reply, bool continues) {
  return fmt::format(R"({}"parameters":{}{}{})",
                     reply.error.empty() ? "{" : fmt::format(R"({{"error":"{}",)", reply.error),
                     json::serialize(reply.parameters), continues ? R"(,"continues":true})" : "}",
                     '\0');
}

Reply to_reply(const Error& error) {
  Reply reply{.parameters = to_json(error)};
  for (const auto& [kind, name] : kErrorNames) {
    if (kind == error.kind) reply.error = name;
  }
  return reply;
}

Reply to_reply(Result<json::object> result) {
  return result ? Reply{.parameters = *std::move(result)} : to_reply(result.error());
}

Error to_error(const Reply& reply) {
  for (const auto& [kind, name] : kErrorNames) {
    if (name != reply.error) continue;
    Error error{kind};
    error.message = text_at(reply.parameters, error.is_refusal() ? "reason" : "error");
    return error;
  }
  return invalid(printable(fmt::format("{} {}", reply.error, json::serialize(reply.parameters))));
}

}  // namespace bindd
