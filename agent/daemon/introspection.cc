#include "agent/daemon/introspection.h"

#include <array>
#include <vector>

#include "agent/base/text.h"
#include "agent/daemon/interface_text.h"
#include "build_config.h"

namespace bindd {
namespace {

constexpr std::string_view kService = "org.varlink.service";
constexpr std::string_view kServiceText = R"(# What every Varlink service answers.
interface org.varlink.service

method GetInfo() -> (
  vendor: string, product: string, version: string, url: string, interfaces: []string
)

method GetInterfaceDescription(interface: string) -> (description: string)

error InterfaceNotFound (interface: string)
error MethodNotFound (method: string)
error MethodNotImplemented (method: string)
error InvalidParameter (parameter: string)
)";

void replace_all(std::string& text, std::string_view mark, std::span<const std::string> fields) {
  const std::string list = join(fields, ",\n  ");
  for (size_t at = text.find(mark); at != std::string::npos; at = text.find(mark, at)) {
    text.replace(at, mark.size(), list);
  }
}

std::vector<std::string> request_parameters() {
  constexpr std::array<std::string_view, 3> kTypes = {"string", "int", "bool"};
  std::vector<std::string> fields;
  for (const RequestField& field : request_fields()) {
    fields.push_back(
        fmt::format("{}: ?{}", field.name, kTypes.at(static_cast<size_t>(field.type))));
  }
  fields.emplace_back("binding: ?string");
  return fields;
}

std::vector<std::string> grant_fields(bool all_optional) {
  std::string_view text = kInterfaceText.substr(kInterfaceText.find("type Grant ("));
  std::vector<std::string> fields;
  for (const std::string_view line : split(text.substr(0, text.find("\n)")), '\n')) {
    std::string field(trim(line.substr(0, line.find(','))));
    const size_t colon = field.find(": ");
    if (field.starts_with('#') || colon == std::string::npos) continue;
    if (all_optional && field[colon + 2] != '?') field.insert(colon + 2, "?");
    fields.push_back(std::move(field));
  }
  return fields;
}

// Varlink cannot splice one list of fields into another, so the file has marks for that.
std::string interface_description() {
  std::string text(kInterfaceText);
  replace_all(text, "@REQUEST@", request_parameters());
  replace_all(text, "@GRANT@", grant_fields(false));
  replace_all(text, "@OPTIONAL_GRANT@", grant_fields(true));
  return text;
}

Reply failure(std::string_view name, std::string_view key, std::string_view value) {
  Reply reply{.error = fmt::format("{}.{}", kService, name)};
  reply.parameters[key] = value;
  return reply;
}

}  // namespace

Reply introspect(const MethodCall& call) {
  const std::string_view method = call.method;
  const std::string_view interface = method.substr(0, method.rfind('.'));
  if (interface != kService) return failure("InterfaceNotFound", "interface", interface);
  if (method.ends_with(".GetInfo")) {
    return {{{"vendor", "bindd"},
             {"product", "bindd"},
             {"version", BINDD_VERSION},
             {"url", "man:bindd(8)"},
             {"interfaces", json::array{kService, kInterface}}}};
  }
  if (!method.ends_with(".GetInterfaceDescription")) {
    return failure("MethodNotFound", "method", method);
  }
  const std::string_view wanted = text_at(call.parameters, "interface");
  if (wanted.empty()) return failure("InvalidParameter", "parameter", "interface");
  if (wanted != kService && wanted != kInterface) {
    return failure("InterfaceNotFound", "interface", wanted);
  }
  Reply reply;
  reply.parameters["description"] =
      wanted == kService ? std::string(kServiceText) : interface_description();
  return reply;
}

}  // namespace bindd
