#include "agent/cli/output.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>

#include "agent/base/file.h"
#include "agent/base/layout.h"
#include "agent/base/text.h"
#include "agent/cli/field_text.h"

namespace bindd::cli {
namespace {

constexpr std::array<std::string_view, 20> kGrantKeys = {
    "job",         "source",  "grant",    "parent",  "cpus",    "slots",    "pairs",
    "gpus",        "mems",    "topology", "binding", "relaxed", "changed",  "state",
    "enforcement", "unbound", "overlaps", "from",    "until",   "warnings",
};

std::string main_lines(const FieldTexts& fields) {
  std::string text;
  for (const std::string_view key : kGrantKeys) {
    const auto field = std::ranges::find(fields, key, &FieldTexts::value_type::first);
    if (field == fields.end()) continue;
    text += labelled_line(key, key == "topology" ? abridged(field->second) : field->second);
  }
  return text;
}

}  // namespace

Result<int> print(std::string_view text) {
  if (write_all(STDOUT_FILENO, text)) return 0;
  const Error error = errno_error(ErrorKind::kInvalid, "standard output");
  prints_json = false;  // the report must go elsewhere
  return error;
}

Result<int> print_json(const json::object& object) { return print(json::serialize(object) + '\n'); }

Result<int> print_answer(const json::object& answer, std::string_view text) {
  return prints_json ? print_json(answer) : print(text);
}

Result<int> print_grant(const Grant& grant) {
  return prints_json ? print_json(grant) : print(main_lines(field_texts(grant, "; ")));
}

Result<int> write_to(const std::string& path, std::string_view text) {
  if (is_standard_output(path)) return print(text);
  const mode_t mask = umask(0);
  umask(mask);
  struct stat old{};
  if (lstat(path.c_str(), &old) != 0) old.st_mode = S_IFREG | (0666 & ~mask);
  if (S_ISREG(old.st_mode)) {
    if (replace_file(path, text, old.st_mode & 0777)) return 0;
  } else {
    // A rename would destroy a link, a pipe or a device such as /dev/stdout.
    const UniqueFd file(open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666));
    if (file && write_all(file.get(), text)) return 0;
  }
  ErrorKind kind = errno == ENOENT ? ErrorKind::kNotFound : ErrorKind::kInvalid;
  if (errno == EACCES || errno == EPERM || errno == EROFS) kind = ErrorKind::kDenied;
  return errno_error(kind, fmt::format("cannot write {}", printable(path)));
}

std::string placement_text(const Placement& placement) {
  return main_lines(field_texts(placement, "; "));
}

std::string layout_table(const Placement& placement, std::string_view slot, int first) {
  if (!placement.is_bound() || !placement.layout) return "";
  Table table({{std::string(slot)}, {"CPUS"}, {"MEMORY"}, {"GPUS"}, {"NETWORK"}});
  const auto list = [](const std::vector<std::string>& names) {
    return names.empty() ? "-" : printable(join(names, ","));
  };
  for (const auto& [cpus, mems, gpus, nics] : *placement.layout) {
    table.add({fmt::to_string(first++), cpus.to_string(), mems.empty() ? "-" : mems.to_string(),
               list(gpus), list(nics)});
  }
  return table.to_string();
}

std::string abridged(std::string_view text, std::string_view stand_in) {
  constexpr std::string_view kLetters = "NSXYCETnsxycet";
  constexpr size_t kLongest = 64;
  if (prints_long || text.size() <= kLongest || isatty(STDOUT_FILENO) != 1)
    return std::string(text);
  for (size_t first = 0, end = 0; first < text.size(); first = end + 1) {
    end = std::min(text.find_first_not_of(kLetters, first), text.size());
    if (end - first > kLongest) {
      return fmt::format("{}{}{}", text.substr(0, first), stand_in, text.substr(end));
    }
  }
  return std::string(text);
}

std::string labelled_line(std::string_view label, std::string_view text) {
  return fmt::format("{:12} {}\n", label, printable(text));
}

void warn(std::string_view message) {
  write_all(STDERR_FILENO, fmt::format("bindctl: {}\n", printable(message)));
}

int report(const Error& error) {
  if (prints_json && print_json(Failure::of(error))) return error.exit_code();
  warn(Failure::of(error).text());
  return error.exit_code();
}

}  // namespace bindd::cli
