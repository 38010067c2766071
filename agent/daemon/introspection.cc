#include "agent/daemon/introspection.h"

#include <array>
#include <vector>

#include "agent/api/description.h"
#include "agent/api/object_reader.h"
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

struct Info {
  static void fields(auto& /*self*/, auto&& field) {
    field(always("vendor"), std::string("bindd"));
    field(always("product"), std::string("bindd"));
    field(always("version"), std::string(BINDD_VERSION));
    field(always("url"), std::string("man:bindd(8)"));
    field(always("interfaces"), std::vector{std::string(kService), std::string(kInterface)});
  }
};

struct Description {
  std::string text;

  static void fields(auto& self, auto&& field) { field(always("description"), self.text); }
};

}  // namespace

Reply introspect(const MethodCall& call) {
  const std::string_view method = call.method;
  const std::string_view interface = method.substr(0, method.rfind('.'));
  if (interface != kService) return varlink_error("InterfaceNotFound", "interface", interface);
  if (method.ends_with(".GetInfo")) return to_reply(Info());
  if (!method.ends_with(".GetInterfaceDescription")) {
    return varlink_error("MethodNotFound", "method", method);
  }
  const std::string wanted = ObjectReader(call.parameters, "").text("interface").value_or("");
  if (wanted.empty()) return varlink_error("InvalidParameter", "parameter", "interface");
  if (wanted != kService && wanted != kInterface) {
    return varlink_error("InterfaceNotFound", "interface", wanted);
  }
  return to_reply(
      Description{wanted == kService ? std::string(kServiceText) : interface_description()});
}

}  // namespace bindd
