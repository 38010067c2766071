#include "agent/config/config.h"

#include "agent/api/object_reader.h"
#include "agent/base/text.h"
#include "agent/cli/output.h"
#include "agent/cli/verbs/verbs.h"

namespace bindd::cli {
namespace {

// Every value under its dotted name, sections too.
void flatten(const json::object& section, const std::string& prefix, json::object& settings) {
  for (const auto& [key, value] : section) {
    const std::string name = fmt::format("{}{}", prefix, key);
    settings[name] = value;
    if (value.is_object()) flatten(value.get_object(), name + '.', settings);
  }
}

std::string bare(const json::value& value) {
  if (value.is_null()) return "";
  // Boost.JSON would write 1E1, which a shell cannot read.
  if (value.is_double()) return *plain_text(value);
  return value.is_string() ? printable(value.get_string()) : json::serialize(value);
}

Result<int> print_setting(const json::object& settings, std::string_view key) {
  if (const json::value* value = settings.if_contains(key)) {
    return print_answer({{key, *value}}, bare(*value) + '\n');
  }
  std::vector<std::string_view> keys;
  for (const auto& setting : settings) keys.push_back(setting.key());
  const std::string_view meant = nearest(key, keys);
  return invalid(fmt::format(
      "{} is not a setting; {}", quote(key),
      meant.empty() ? "'bindctl config' lists them all" : fmt::format("the nearest is {}", meant)));
}

struct ConfigCommand : Command {
  std::optional<Path> file;

  void declare(Flags& flags) override { flags.add(kConfigField, file); }
  Result<int> run(const Invocation& invocation) override {
    if (invocation.operands.size() > 1) return invalid("config takes one key at most");
    BINDD_ASSIGN(const Config loaded, load_config(config_path(file)));
    const json::object whole = to_json(loaded);
    json::object settings;
    flatten(whole, "", settings);
    if (!invocation.operands.empty()) return print_setting(settings, trim(invocation.operands[0]));

    std::string text;
    for (const auto& [key, value] : settings) {
      if (!value.is_object()) text += fmt::format("{}={}\n", printable(key), bare(value));
    }
    return print_answer(whole, text);
  }
};

}  // namespace

Verb config_verb() {
  return {
      .name = "config",
      .summary = "print the site's settings, with no agent",
      .usage = "[-config FILE] [KEY]",
      .description =
          "Prints the settings in the site's file, with defaults filled in, or the bare\n"
          "value of one key. Adapters use this verb while the agent is down.",
      .operands = Operands::kWords,
      .example = "bindctl config adapters.max_requeues",
      .command = make_command<ConfigCommand>,
  };
}

}  // namespace bindd::cli
