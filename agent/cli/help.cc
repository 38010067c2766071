#include "agent/cli/help.h"

#include "agent/base/text.h"
#include "agent/cli/command_line.h"
#include "agent/cli/flags.h"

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

std::string flag_section(std::string_view title, std::span<const Flag> flags) {
  if (flags.empty()) return "";
  std::string text = fmt::format("\n{}:\n", title);
  for (const Flag& flag : flags) {
    std::string help(flag.help);
    if (help.empty()) {
      help = gflags::GetCommandLineFlagInfoOrDie(std::string(flag.name).c_str()).description;
    }
    text += entry(fmt::format("-{} {}", flag.name, flag.value_name), kFlagColumn, help);
  }
  return text;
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
      flag_section("Flags of every verb", common_flags()),
      example_section("bindctl -user run -bamount 2 -- make -j2"));
}

std::string verb_help(const Verb& verb) {
  return fmt::format(
      "Usage: bindctl {}\n\n{}\n{}{}{}{}", trim(fmt::format("{} {}", verb.name, verb.usage)),
      trim(verb.description.empty() ? verb.summary : verb.description),
      flag_section("Flags", verb.flags),
      verb.takes_request ? flag_section("REQUEST", request_flags()) : "",
      flag_section("Flags of every verb", common_flags()), example_section(verb.example));
}

}  // namespace bindd::cli
