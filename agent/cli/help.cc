#include "agent/cli/help.h"

#include "agent/base/text.h"

namespace bindd::cli {
namespace {

constexpr size_t kVerbColumn = 14;
constexpr size_t kFlagColumn = 24;
constexpr size_t kPageWidth = 80;

// "  term    text", with the text wrapped under itself from `column` on.
std::string entry(std::string_view term, size_t column, std::string_view text) {
  std::string lines;
  std::string line = fmt::format("  {} ", term);
  for (const std::string_view word : split(text, ' ')) {
    if (line.size() > column && line.size() + word.size() >= kPageWidth) {
      lines += std::exchange(line, "") + '\n';
    }
    line.resize(std::max(line.size() + 1, column), ' ');
    line += word;
  }
  return fmt::format("{}{}\n", lines, line);
}

std::string flag_section(std::string_view title, const Flags& flags, bool of_request = false) {
  std::string text;
  for (const Flag& flag : flags.all()) {
    if (flag.is_of_request != of_request) continue;
    text += entry(fmt::format("-{} {}", flag.name, flag.value_name), kFlagColumn, flag.help);
  }
  return text.empty() ? text : fmt::format("\n{}:\n{}", title, text);
}

std::string common_section() {
  Invocation invocation;
  Flags flags;
  invocation.declare(flags);
  return flag_section("Flags of every verb", flags);
}

std::string example_section(std::string_view example) {
  std::string text = "\nExample:\n";
  for (const std::string_view line : split(trim(example), '\n'))
    text += fmt::format("  {}\n", line);
  return text;
}

}  // namespace

std::string program_help(std::span<const Verb> verbs) {
  std::string text =
      "Usage: bindctl VERB [flags]\n\n"
      "Gives jobs CPUs of their own, through the agent bindd.\n\nVerbs:\n";
  for (const Verb& verb : verbs) text += entry(verb.name, kVerbColumn, verb.summary);
  return fmt::format(
      "{}{}{}\n'bindctl VERB -help' describes a verb, and 'man bindctl' all of them.\n", text,
      common_section(), example_section("bindctl -user run -bamount 2 -- make -j2"));
}

std::string verb_help(const Verb& verb) {
  const std::unique_ptr<Command> command = verb.command();
  Flags flags;
  command->declare(flags);
  return fmt::format(
      "Usage: bindctl {}\n\n{}\n{}{}{}{}", trim(fmt::format("{} {}", verb.name, verb.usage)),
      trim(verb.description.empty() ? verb.summary : verb.description),
      flag_section("Flags", flags), flag_section("REQUEST", flags, /*of_request=*/true),
      common_section(), example_section(verb.example));
}

}  // namespace bindd::cli
