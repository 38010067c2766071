#include "agent/cli/command_line.h"

#include <algorithm>
#include <array>

#include "agent/base/text.h"
#include "agent/cli/flags.h"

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

bool is_request_flag(std::string_view name) {
  return name == "binding" || find_request_field(name) != nullptr;
}

bool takes_value(const std::string& name) {
  if (const RequestField* field = find_request_field(name)) {
    return field->type != RequestField::Type::kBoolean;
  }
  gflags::CommandLineFlagInfo info;
  return name == "binding" ||
         (gflags::GetCommandLineFlagInfo(name.c_str(), &info) && info.type != "bool");
}

// The value as gflags reads it, or an error that says what is valid.
Result<std::string> clean_value(std::string_view type, std::string_view value) {
  if (type == "bool") {
    BINDD_ASSIGN(const bool on, parse_boolean(value));
    return std::string(on ? "true" : "false");
  }
  if (type == "int32" || type == "int64") {
    BINDD_ASSIGN(const auto number,
                 parse_integer(value, 0, type == "int32" ? INT32_MAX : INT64_MAX));
    return fmt::to_string(number);
  }
  return std::string(type == "string" ? value : trim(value));
}

Result<> set_gflag(const std::string& name, std::string_view text) {
  const auto before = gflags::GetCommandLineFlagInfoOrDie(name.c_str());
  BINDD_ASSIGN(const std::string value, clean_value(before.type, text));
  if (gflags::SetCommandLineOption(name.c_str(), value.c_str()).empty()) {
    return invalid(fmt::format("{} is not a number", quote(text)));
  }
  if (!before.is_default &&
      before.current_value != gflags::GetCommandLineFlagInfoOrDie(name.c_str()).current_value) {
    return invalid(
        fmt::format("given as both {} and {}", quote(before.current_value), quote(value)));
  }
  return Done{};
}

class Parser {
 public:
  Parser(const Verb& verb, Words words) : verb_(verb), flags_(all_flags(verb)), rest_(words) {}

  Result<Invocation> parse() && {
    std::optional<Error> first_error;
    while (!rest_.empty()) {
      const Result<> read = read_next();
      if (!read && !first_error) first_error = read.error();
    }
    if (first_error) return *first_error;
    for (const Flag& flag : verb_.flags) {
      if (flag.required && !given(std::string(flag.name).c_str())) {
        return invalid(fmt::format("{} needs -{} {}", verb_.name, flag.name, flag.value_name));
      }
    }
    return std::move(invocation_);
  }

 private:
  std::string_view take() {
    const std::string_view word = rest_.front();
    rest_ = rest_.subspan(1);
    return word;
  }

  const Flag* find(std::string_view name) const {
    const auto flag = std::find_if(flags_.begin(), flags_.end(),
                                   [&](const Flag& known) { return known.name == name; });
    return flag == flags_.end() ? nullptr : &*flag;
  }

  Result<> read_next() {
    if (flags_ended_) return read_operand(take());
    const std::string_view word = take();
    if (const auto flag = as_flag(word)) return read_flag(*flag);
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
    invocation_.operands.emplace_back(word);
    return Done{};
  }

  Result<> read_flag(const FlagWord& word) {
    const Flag* flag = find(word.name);
    if (flag == nullptr) return unknown_flag(word.name);
    std::optional<std::string_view> value = word.value;
    if (!value && flag->value_name.empty()) value = switch_value_follows() ? take() : "true";
    if (!value && value_follows()) value = take();
    if (!value && flag->value_name.starts_with('[')) value = "";
    if (!value) return invalid(fmt::format("-{} needs a value: {}", flag->name, flag->value_name));
    if (is_request_flag(word.name)) return invocation_.request.set(word.name, *value);
    return set_gflag(word.name, *value).context(fmt::format("-{}", word.name));
  }

  bool value_follows() const {
    if (rest_.empty() || ends_flags(rest_.front())) return false;
    const auto next = as_flag(rest_.front());
    return !next || find(next->name) == nullptr;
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
    names.reserve(flags_.size());
    for (const Flag& flag : flags_) names.push_back(flag.name);
    return invalid(fmt::format("{} has no flag {}; the nearest is -{}", verb_.name,
                               quote(fmt::format("-{}", name)), nearest(name, names)));
  }

  const Verb& verb_;
  std::vector<Flag> flags_;
  Words rest_;
  bool flags_ended_ = false;
  Invocation invocation_;
};

}  // namespace

std::optional<size_t> find_verb(Words words) {
  for (size_t i = 0; i < words.size() && !ends_flags(words[i]); ++i) {
    const auto flag = as_flag(words[i]);
    if (!flag) return i;
    if (!flag->value && takes_value(flag->name)) ++i;
  }
  return std::nullopt;
}

Result<Invocation> parse_arguments(const Verb& verb, Words words) {
  return Parser(verb, words).parse();
}

std::vector<Flag> request_flags() {
  std::vector<Flag> flags;
  for (const RequestField& field : request_fields()) {
    const bool is_switch = field.type == RequestField::Type::kBoolean;
    flags.push_back({field.name, is_switch ? "" : field.value_name, field.help});
  }
  flags.push_back({"binding", "PAIRS", "any of these in one word: 'bamount=2,bunit=X'"});
  return flags;
}

std::vector<Flag> all_flags(const Verb& verb) {
  std::vector<Flag> flags = verb.takes_request ? request_flags() : std::vector<Flag>();
  flags.insert(flags.begin(), verb.flags.begin(), verb.flags.end());
  flags.insert(flags.end(), common_flags().begin(), common_flags().end());
  return flags;
}

}  // namespace bindd::cli
