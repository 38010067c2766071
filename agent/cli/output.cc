#include "agent/cli/output.h"

#include <algorithm>
#include <array>

#include "agent/base/file.h"
#include "agent/base/text.h"
#include "agent/cli/flags.h"

namespace bindd::cli {
namespace {

constexpr std::array<std::string_view, 19> kGrantKeys = {
    "job",     "source",   "grant",   "parent",  "cpus",     "slots", "pairs",
    "mems",    "topology", "binding", "relaxed", "changed",  "state", "enforcement",
    "unbound", "overlaps", "from",    "until",   "warnings",
};
constexpr size_t kKeyWidth = 13;

std::string shown_as_text(const json::value& value) {
  if (value.is_string()) return std::string(value.get_string());
  if (!value.is_array()) return json::serialize(value);
  std::vector<std::string> items;
  for (const json::value& item : value.get_array()) items.push_back(shown_as_text(item));
  return join(items, "; ");
}

}  // namespace

Result<int> print(std::string_view text) {
  if (write_all(STDOUT_FILENO, text)) return 0;
  const Error error = errno_error(ErrorKind::kInvalid, "standard output");
  FLAGS_json = false;  // the report must go elsewhere
  return error;
}

Result<int> print_json(const json::object& object) { return print(json::serialize(object) + '\n'); }

Result<int> print_answer(const json::object& answer, std::string_view text) {
  return FLAGS_json ? print_json(answer) : print(text);
}

Result<int> print_grant(const json::object& grant) {
  if (FLAGS_json) return print_json(grant);
  std::string text;
  for (const std::string_view key : kGrantKeys) {
    const json::value* value = grant.if_contains(key);
    const std::string shown = value != nullptr ? shown_as_text(*value) : "";
    if (!shown.empty()) text += labelled_line(key, shown);
  }
  return print(text);
}

std::string labelled_line(std::string_view label, std::string_view text) {
  std::string line = fmt::format("{} ", label);
  line.resize(std::max(line.size(), kKeyWidth), ' ');
  return fmt::format("{}{}\n", line, printable(text));
}

void warn(std::string_view message) {
  write_all(STDERR_FILENO, fmt::format("bindctl: {}\n", printable(message)));
}

int report(const Error& error) {
  if (FLAGS_json && print_json(to_json(error))) return error.exit_code();
  const std::string_view refusal = error.kind == ErrorKind::kBusy ? "busy: " : "never: ";
  warn(fmt::format("{}{}", error.is_refusal() ? refusal : "", error.message));
  return error.exit_code();
}

}  // namespace bindd::cli
