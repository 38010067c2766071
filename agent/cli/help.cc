#include "agent/cli/help.h"

#include <algorithm>
#include <array>

#include "agent/base/layout.h"
#include "agent/base/text.h"

namespace bindd::cli {
namespace {

constexpr int kVerbColumn = 14;
constexpr int kFlagColumn = 24;

// "  term    text", with the text wrapped under itself from `column` on.
std::string entry(std::string_view term, int column, std::string_view text) {
  const std::string label = fmt::format("  {}", trim(term));
  if (std::ssize(label) + 1 < column) return hanging(pad_right(label, column), text);
  return label + '\n' + hanging(pad_right("", column), text);
}

std::string section(std::string_view title, std::string_view entries) {
  return entries.empty() ? "" : fmt::format("\n{}:\n{}", title, entries);
}

std::string flag_entry(const Flag& flag) {
  return entry(fmt::format("-{} {}", flag.name, flag.value_name), kFlagColumn, flag.help);
}

std::string units_section() {
  return section("Units, and their letters in a host's string",
                 "  thread T   core C   l2 Y   l3 X   numa N   socket S   efficiency core E\n"
                 "  A letter may stand for its word. -bunit takes power cores, unless it is\n"
                 "  E, or has E before its letter: EX is the efficiency cores of an L3 cache.\n");
}

// The few that most people need come first, and those that only a scheduler needs last.
std::string flag_sections(const Verb& verb, const Flags& flags) {
  constexpr std::array<std::string_view, 6> kUsual = {"cores", "bunit",     "bamount",
                                                      "bgpus", "bstrategy", "slots"};
  std::string usual;
  for (const std::string_view name : kUsual) {
    const Flag* flag = flags.find(name);
    if (flag != nullptr && flag->is_of_request) usual += flag_entry(*flag);
  }
  const std::vector<std::string_view> of_adapters = split(verb.adapter_flags, ' ');
  std::string own;
  std::string finer;
  std::string adapters;
  for (const Flag& flag : flags.all()) {
    if (std::ranges::count(of_adapters, flag.name) > 0) {
      adapters += flag_entry(flag);
    } else if (!flag.is_of_request) {
      own += flag_entry(flag);
    } else if (std::ranges::count(kUsual, flag.name) == 0) {
      finer += flag_entry(flag);
    }
  }
  return section(fmt::format("REQUEST, by default {}", verb.default_request), usual) +
         section("Flags", own) + section("More of REQUEST", finer) +
         (usual.empty() ? "" : units_section()) +
         section("Flags for schedulers' adapters", adapters);
}

std::string common_section() {
  Invocation invocation;
  Flags flags;
  invocation.declare(flags);
  std::string entries;
  for (const Flag& flag : flags.all()) entries += flag_entry(flag);
  return section("Flags of every verb", entries);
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
      common_section(), example_section("bindctl -user run -cores 2 -- make -j2"));
}

std::string verb_help(const Verb& verb) {
  const std::unique_ptr<Command> command = verb.command();
  Flags flags;
  command->declare(flags);
  return fmt::format("Usage: bindctl {}\n\n{}\n{}{}{}",
                     trim(fmt::format("{} {}", verb.name, verb.usage)),
                     trim(verb.description.empty() ? verb.summary : verb.description),
                     example_section(verb.example), flag_sections(verb, flags), common_section());
}

}  // namespace bindd::cli
