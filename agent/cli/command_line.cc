#include "agent/cli/command_line.h"

#include <algorithm>
#include <array>

#include "agent/base/text.h"

namespace bindd::cli {
namespace {

struct FlagWord {
  std::string name;
  std::optional<std::string_view> value;  // what follows '='
};

// Word processors and PDF files turn a flag's dashes into an en dash, an em dash or a minus sign.
constexpr std::array<std::string_view, 5> kDashes = {"--", "-", "\u2013", "\u2014", "\u2212"};

bool ends_flags(std::string_view word) { return trim(word) == "--"; }

std::optional<FlagWord> as_flag(std::string_view word) {
  const size_t equals = word.find('=');
  const std::string_view head = trim(word.substr(0, equals));
  const auto dash = std::find_if(kDashes.begin(), kDashes.end(),
                                 [&](std::string_view mark) { return head.starts_with(mark); });
  if (dash == kDashes.end() || head == *dash) return std::nullopt;
  FlagWord flag{to_lower(head.substr(dash->size()))};
  std::replace(flag.name.begin(), flag.name.end(), '-', '_');
  if (flag.name == "h") flag.name = "help";
  if (equals != std::string_view::npos) flag.value = word.substr(equals + 1);
  return flag;
}

// Whether any verb has a flag of this name that is not a switch.
bool takes_value(std::string_view name, std::span<const Verb> verbs) {
  Invocation invocation;
  Flags common;
  invocation.declare(common);
  if (const Flag* flag = common.find(name)) return !flag->value_name.empty();
  for (const Verb& verb : verbs) {
    const std::unique_ptr<Command> command = verb.command();
    Flags flags;
    command->declare(flags);
    if (const Flag* flag = flags.find(name)) return !flag->value_name.empty();
  }
  return false;
}

class Parser {
 public:
  Parser(const Verb& verb, const Flags& flags, Words words)
      : verb_(verb), flags_(flags), rest_(words) {}

  Result<std::vector<std::string>> parse() && {
    std::optional<Error> first_error;
    while (!rest_.empty()) {
      const Result<> read = read_next();
      if (!read && !first_error) first_error = read.error();
    }
    if (first_error) return *first_error;
    for (const Flag& flag : flags_.all()) {
      if (flag.is_required && std::ranges::find(given_, &flag) == given_.end()) {
        return invalid(fmt::format("{} needs -{} {}", verb_.name, flag.name, flag.value_name));
      }
    }
    return std::move(operands_);
  }

 private:
  std::string_view take() {
    const std::string_view word = rest_.front();
    rest_ = rest_.subspan(1);
    return word;
  }

  Result<> read_next() {
    if (flags_ended_) return read_operand(take());
    const std::string_view word = take();
    if (const auto flag = as_flag(word)) return read_named(*flag);
    flags_ended_ = ends_flags(word);
    // A script with CRLF line ends leaves a blank word after a trailing space.
    return flags_ended_ || trim(word).empty() ? Done{} : read_operand(word);
  }

  Result<> read_operand(std::string_view word) {
    if (verb_.operands == Operands::kNone) {
      return invalid(
          fmt::format("{} is not a flag, and {} takes only flags", quote(word), verb_.name));
    }
    if (verb_.operands == Operands::kCommand) flags_ended_ = true;
    operands_.emplace_back(word);
    return Done{};
  }

  Result<> read_named(const FlagWord& word) {
    const Flag* flag = flags_.find(word.name);
    if (flag == nullptr) return unknown_flag(word.name);
    std::optional<std::string_view> value = word.value;
    if (!value && flag->value_name.empty()) value = switch_value_follows() ? take() : "true";
    if (!value && value_follows()) value = take();
    if (!value && flag->value_name.starts_with('[')) value = "";
    if (!value) return invalid(fmt::format("-{} needs a value: {}", flag->name, flag->value_name));
    given_.push_back(flag);
    return flag->set(*value);
  }

  bool value_follows() const {
    if (rest_.empty() || ends_flags(rest_.front())) return false;
    const auto next = as_flag(rest_.front());
    return !next || flags_.find(next->name) == nullptr;
  }

  // "-wait false" sets the switch, unless `false` may be an operand, such as the command.
  bool switch_value_follows() const {
    return !rest_.empty() && parse_boolean(rest_.front()) &&
           (verb_.operands == Operands::kNone ||
            (verb_.operands == Operands::kCommand &&
             std::any_of(rest_.begin(), rest_.end(), ends_flags)));
  }

  Error unknown_flag(std::string_view name) {
    // Its value must not pass for the command, which would hide a later -json.
    if (value_follows()) take();
    std::vector<std::string_view> names;
    names.reserve(flags_.all().size());
    for (const Flag& flag : flags_.all()) names.push_back(flag.name);
    const std::string_view meant = nearest(name, names);
    return invalid(fmt::format(
        "{} has no flag {}; {}", verb_.name, quote(fmt::format("-{}", name)),
        meant.empty() ? "-help lists its flags" : fmt::format("the nearest is -{}", meant)));
  }

  const Verb& verb_;
  const Flags& flags_;
  Words rest_;
  bool flags_ended_ = false;
  std::vector<const Flag*> given_;
  std::vector<std::string> operands_;
};

}  // namespace

std::optional<size_t> find_verb(Words words, std::span<const Verb> verbs) {
  for (size_t i = 0; i < words.size() && !ends_flags(words[i]); ++i) {
    const auto flag = as_flag(words[i]);
    if (!flag) return i;
    if (!flag->value && takes_value(flag->name, verbs)) ++i;
  }
  return std::nullopt;
}

Result<std::vector<std::string>> parse_arguments(const Verb& verb, const Flags& flags,
                                                 Words words) {
  return Parser(verb, flags, words).parse();
}

}  // namespace bindd::cli
