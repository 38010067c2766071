#include "agent/cli/program.h"

#include <algorithm>

#include "agent/base/text.h"
#include "agent/cli/command_line.h"
#include "agent/cli/help.h"
#include "agent/cli/output.h"
#include "agent/cli/verbs/verbs.h"
#include "build_config.h"

namespace bindd::cli {
namespace {

Result<int> print_version() {
  return print_answer({{"version", BINDD_VERSION}}, "bindctl " BINDD_VERSION "\n");
}

Result<int> print_help(const std::string& help) { return print_answer({{"help", help}}, help); }

// Removes the verb from `words`. "help VERB" means "VERB -help".
std::string take_verb(std::vector<std::string_view>& words, std::span<const Verb> verbs) {
  const std::optional<size_t> index = find_verb(words, verbs);
  if (!index) return "";
  std::string name = to_lower(trim(words[*index]));
  words.erase(words.begin() + *index);
  if (name != "help") return name;
  words.insert(words.begin(), "-help=true");
  return take_verb(words, verbs);
}

Error unknown_verb(std::string_view name, std::span<const Verb> verbs) {
  std::vector<std::string_view> names;
  for (const Verb& verb : verbs) names.push_back(verb.name);
  const std::string_view meant = nearest(name, names);
  return invalid(fmt::format("{} is not a verb; {}'bindctl -help' lists them all", quote(name),
                             meant.empty() ? "" : fmt::format("the nearest is {}, and ", meant)));
}

Result<int> run_without_verb(std::string_view name, Words words, std::span<const Verb> verbs,
                             Error (*hand_over)()) {
  Invocation invocation;
  Flags flags;
  invocation.declare(flags);
  const auto parsed = parse_arguments({.name = "bindctl"}, flags, words);
  if (invocation.version) return print_version();
  if (hand_over != nullptr) {
    const Error failure = hand_over();
    if (!name.empty()) return failure;
  }
  if (!name.empty()) return unknown_verb(name, verbs);
  if (invocation.help) return print_help(program_help(verbs));
  BINDD_TRY(parsed);
  return invalid("a verb is missing; 'bindctl -help' lists them");
}

Result<int> invoke(const Verb& verb, Words words) {
  const std::unique_ptr<Command> command = verb.command();
  Invocation invocation;
  Flags flags;
  command->declare(flags);
  invocation.declare(flags);
  Result<std::vector<std::string>> operands = parse_arguments(verb, flags, words);
  if (invocation.help) return print_help(verb_help(verb));
  if (invocation.version) return print_version();
  BINDD_ASSIGN(invocation.operands, std::move(operands));
  return command->run(invocation);
}

}  // namespace

std::vector<Verb> lean_verbs() {
  return {run_verb(),       rank_verb(),   acquire_verb(), attach_verb(),  unit_verb(),
          env_verb(),       resize_verb(), release_verb(), suspend_verb(), resume_verb(),
          reconcile_verb(), hook_verb(),   reserve_verb(), check_verb(),   config_verb()};
}

int run_program(std::span<char*> argv, std::span<const Verb> verbs, Error (*hand_over)()) {
  std::vector<std::string_view> words(argv.begin() + (argv.empty() ? 0 : 1), argv.end());
  const std::string name = take_verb(words, verbs);
  const auto verb = std::find_if(verbs.begin(), verbs.end(),
                                 [&](const Verb& known) { return known.name == name; });
  const Result<int> outcome =
      verb != verbs.end() ? invoke(*verb, words) : run_without_verb(name, words, verbs, hand_over);
  return outcome ? *outcome : report(outcome.error());
}

}  // namespace bindd::cli
