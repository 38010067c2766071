#include "agent/daemon/introspection.h"

#include <array>
#include <vector>

#include "agent/api/description.h"
#include "agent/base/text.h"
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
