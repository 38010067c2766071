#include "agent/api/description.h"

#include <algorithm>
#include <concepts>
#include <map>

#include "agent/api/messages.h"

namespace bindd {
namespace {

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
    rows.push_back({"binding", "string", "any of these in one word: bamount=2,bunit=X"});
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

}  // namespace

std::string interface_description() {
  Describer describer;
  std::apply([&](const auto&... calls) { (describer.add_method(calls), ...); }, AllCalls());
  return describer.text();
}

}  // namespace bindd
