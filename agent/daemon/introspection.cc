#include "agent/daemon/introspection.h"

#include <algorithm>
#include <array>
#include <concepts>
#include <map>
#include <vector>

#include "agent/api/messages.h"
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

constexpr std::string_view kPreamble =
    R"(# The per-node CPU binding agent. CPU lists are in the kernel's form, such as "0-3,8". Times are
# seconds since the Unix epoch. A job is named by `job`, and by `source` and `creator` where that is
# ambiguous.
interface io.bindd.Agent
)";

constexpr std::string_view kErrors = R"(
error Busy (refused: string, reason: string, explain: ?[]Stage)
error Never (refused: string, reason: string, explain: ?[]Stage)
error Invalid (error: string)
error NotFound (error: string)
error NotPermitted (error: string)
error NotEnforced (error: string)
error Unavailable (error: string)
)";

// Writes the interface in Varlink's own language, from the messages' tables.
class Describer {
 public:
  template <typename Call>
  void add_method(const Call& /*call*/) {
    add_text<Call>(rows_of<typename Call::Answer>());
  }

  // Status has the keys of either of its answers.
  void add_method(const JobStatusCall& /*call*/) {
    Rows either = rows_of<HostStatus>();
    for (const Row& row : rows_of<Grant>()) {
      if (std::ranges::count(either, row.name, &Row::name) == 0) either.push_back(row);
    }
    for (Row& row : either) row.is_required = false;
    add_text<JobStatusCall>(either);
  }

  std::string text() const {
    std::string text(kPreamble);
    for (const auto& [name, members] : types_) text += fmt::format("\ntype {} {}\n", name, members);
    return fmt::format("{}{}{}", text, methods_, kErrors);
  }

 private:
  struct Row {
    std::string_view name;
    std::string type;
    std::string help;
    bool is_required = false;
  };
  using Rows = std::vector<Row>;

  template <typename Call>
  void add_text(const Rows& answer) {
    methods_ += fmt::format("\n# {}\nmethod {}{} -> {}\n", Call::kSummary, Call::kMethod,
                            listed(rows_of<Call>()), listed(answer));
  }

  static std::string listed(const Rows& rows) {
    std::vector<std::string> lines;
    for (const auto& [name, type, help, is_required] : rows) {
      lines.push_back(fmt::format("{}  {}: {}{}", help.empty() ? "" : fmt::format("  # {}\n", help),
                                  name, is_required ? "" : "?", type));
    }
    return rows.empty() ? "()" : fmt::format("(\n{}\n)", fmt::join(lines, ",\n"));
  }

  template <Message T>
  Rows rows_of() {
    Rows rows;
    const T message{};
    T::fields(message,
              [&](const Field& field, const auto& member) { add_row(rows, field, member); });
    return rows;
  }

  template <typename T>
  void add_row(Rows& rows, const Field& field, const T& member) {
    std::string help(field.help);
    if constexpr (NamedEnum<T>) {
      help +=
          fmt::format("{}one of {}", help.empty() ? "" : "; ", fmt::join(names_of(member), ", "));
    }
    rows.push_back(
        {field.name, field.is_in_seconds() ? "float" : type_of<T>(), help, field.is_required});
  }

  static void add_row(Rows& rows, const Field& /*field*/, const PartialRequest& /*request*/) {
    constexpr std::array kTypes = {"string", "int", "bool"};
    for (const RequestField& field : request_fields()) {
      rows.push_back(
          {field.name, kTypes.at(static_cast<size_t>(field.type)), std::string(field.help)});
    }
    rows.push_back({"binding", "string", "any request options in one word: bamount=2,bunit=X"});
  }

  template <typename T>
  std::string type_of() {
    if constexpr (std::same_as<T, std::string> || std::same_as<T, CpuSet> || NamedEnum<T>) {
      return "string";
    } else if constexpr (std::integral<T>) {
      return std::same_as<T, bool> ? "bool" : "int";
    } else if constexpr (std::same_as<T, Counts>) {
      return "[string]int";
    } else if constexpr (Message<T>) {
      types_.emplace(T::kType, listed(rows_of<T>()));
      return std::string(T::kType);
    } else if constexpr (requires(T maybe) { maybe.has_value(); }) {
      return type_of<typename T::value_type>();
    } else {
      return "[]" + type_of<typename T::value_type>();
    }
  }

  std::map<std::string_view, std::string> types_;
  std::string methods_;
};

std::string interface_description() {
  Describer describer;
  std::apply([&](const auto&... calls) { (describer.add_method(calls), ...); }, AllCalls());
  return describer.text();
}

}  // namespace

Reply introspect(const MethodCall& call) {
  const std::string_view method = call.method;
  const std::string_view interface = method.substr(0, method.rfind('.'));
  if (interface != kService) return varlink_error("InterfaceNotFound", "interface", interface);
  if (method.ends_with(".GetInfo")) {
    return {json::serialize(json::object{{"vendor", "bindd"},
                                         {"product", "bindd"},
                                         {"version", BINDD_VERSION},
                                         {"url", "man:bindd(8)"},
                                         {"interfaces", json::array{kService, kInterface}}})};
  }
  if (!method.ends_with(".GetInterfaceDescription")) {
    return varlink_error("MethodNotFound", "method", method);
  }
  const std::string wanted = ObjectReader(call.parameters, "").text("interface").value_or("");
  if (wanted.empty()) return varlink_error("InvalidParameter", "parameter", "interface");
  if (wanted != kService && wanted != kInterface) {
    return varlink_error("InterfaceNotFound", "interface", wanted);
  }
  const std::string text = wanted == kService ? std::string(kServiceText) : interface_description();
  return {json::serialize(json::object{{"description", text}})};
}

}  // namespace bindd
