#include "agent/cli/program.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>

#include "agent/base/text.h"
#include "agent/cli/command_line.h"
#include "agent/cli/flags.h"
#include "agent/cli/help.h"
#include "agent/cli/output.h"
#include "build_config.h"

namespace bindd::cli {
namespace {

Result<int> print_version() {
  return print_answer({{"version", BINDD_VERSION}}, "bindctl " BINDD_VERSION "\n");
}

Result<int> print_help(const std::string& help) { return print_answer({{"help", help}}, help); }

// Removes the verb from `words`. "help VERB" means "VERB -help".
std::string take_verb(std::vector<std::string_view>& words) {
  const std::optional<size_t> index = find_verb(words);
  if (!index) return "";
  std::string name = to_lower(trim(words[*index]));
  words.erase(words.begin() + *index);
  if (name != "help") return name;
  words.insert(words.begin(), "-help=true");
  return take_verb(words);
}

Error unknown_verb(std::string_view name, std::span<const Verb> verbs) {
  std::vector<std::string_view> names;
  for (const Verb& verb : verbs) names.push_back(verb.name);
  return invalid(
      fmt::format("{} is not a verb; the nearest is {}, and 'bindctl -help' lists them all",
                  quote(name), nearest(name, names)));
}

Result<int> run_without_verb(std::string_view name, Words words, std::span<const Verb> verbs,
                             Error (*hand_over)()) {
  const Result<Invocation> parsed = parse_arguments({.name = "bindctl"}, words);
  if (FLAGS_version) return print_version();
  if (hand_over != nullptr) {
    const Error failure = hand_over();
    if (!name.empty()) return failure;
  }
  if (!name.empty()) return unknown_verb(name, verbs);
  if (FLAGS_help) return print_help(program_help(verbs));
  BINDD_TRY(parsed);
  return invalid("a verb is missing; 'bindctl -help' lists them");
}

Result<int> invoke(const Verb& verb, Words words) {
  const Result<Invocation> invocation = parse_arguments(verb, words);
  if (FLAGS_help) return print_help(verb_help(verb));
  if (FLAGS_version) return print_version();
  BINDD_TRY(invocation);
  return verb.main(*invocation);
}

std::string own_directory() {
  std::array<char, PATH_MAX> buffer;
  const ssize_t length = readlink("/proc/self/exe", buffer.data(), buffer.size());
  const std::string_view path(buffer.data(), std::max<ssize_t>(length, 0));
  return std::string(path.substr(0, path.rfind('/')));
}

// Where the installation's prefix is now, judged by the directory that this program is in.
std::string present_prefix(std::string_view own) {
  for (std::string_view home : {BINDD_BINDIR, BINDD_LIBEXECDIR}) {
    if (!home.starts_with(BINDD_PREFIX)) continue;
    home.remove_prefix(std::string_view(BINDD_PREFIX).size());
    if (own.ends_with(home)) return std::string(own.substr(0, own.size() - home.size()));
  }
  return BINDD_PREFIX;
}

}  // namespace

int run_program(std::span<char*> argv, std::span<const Verb> verbs, Error (*hand_over)()) {
  std::vector<std::string_view> words(argv.begin() + (argv.empty() ? 0 : 1), argv.end());
  const std::string name = take_verb(words);
  const auto verb = std::find_if(verbs.begin(), verbs.end(),
                                 [&](const Verb& known) { return known.name == name; });
  const Result<int> outcome =
      verb != verbs.end() ? invoke(*verb, words) : run_without_verb(name, words, verbs, hand_over);
  return outcome ? *outcome : report(outcome.error());
}

Result<std::string> find_program(std::string_view name, std::string_view directory) {
  const std::string own = own_directory();
  std::string moved(directory);
  if (directory.starts_with(BINDD_PREFIX)) {
    moved.replace(0, std::string_view(BINDD_PREFIX).size(), present_prefix(own));
  }
  for (const std::string& place : {own, moved, std::string(directory)}) {
    std::string path = fmt::format("{}/{}", place, name);
    if (!place.empty() && access(path.c_str(), X_OK) == 0) return path;
  }
  return Error{ErrorKind::kNotFound,
               fmt::format("the program {} is neither in {} nor in {}", name, own, moved)};
}

}  // namespace bindd::cli
