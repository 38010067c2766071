#include "agent/oci/runtime_call.h"

#include <algorithm>

#include "agent/api/json.h"
#include "agent/base/file.h"
#include "agent/base/text.h"

namespace bindd::oci {
namespace {

// The global options, and those of create and exec, that may have their value in the next word.
bool takes_value(std::string_view option) {
  static const std::vector<std::string_view> kOptions = words_of(
      "root log log-format log-level criu rootless cgroup-manager bundle b config f console-socket "
      "pidfd-socket pid-file preserve-fds process p cwd env e user u additional-gids g "
      "process-label apparmor cap c cgroup");
  return std::ranges::count(kOptions, option) > 0;
}

}  // namespace

RuntimeCall::RuntimeCall(std::vector<std::string> arguments) : words(std::move(arguments)) {
  for (auto word = words.begin(); word != words.end() && id.empty(); ++word) {
    if (!word->starts_with('-')) {
      if (verb.empty()) global_options.assign(words.begin(), word);
      (verb.empty() ? verb : id) = *word;
      continue;
    }
    const size_t equals = word->find('=');
    const std::string option = word->substr(0, equals).erase(0, word->find_first_not_of('-'));
    std::string value;
    if (equals != std::string::npos) {
      value = word->substr(equals + 1);
    } else if (takes_value(option) && word + 1 != words.end()) {
      value = *++word;
    }
    if (option == "log") log_file = value;
    if (option == "log-format") log_format = value;
    if (option == "bundle" || option == "b") bundle = value;
    if (option == "config" || option == "f") config = value;
    if (option == "process" || option == "p") process = value;
  }
}

void RuntimeCall::report_error(std::string_view message) const {
  log("error", message);
  write_all(STDERR_FILENO, fmt::format("bindd-oci: {}\n", message));
}

void RuntimeCall::log(std::string_view level, std::string_view message) const {
  std::string line = fmt::format("bindd-oci: {}", message);
  if (log_format == "json") line = json::serialize(json::object{{"level", level}, {"msg", line}});
  const UniqueFd file(open(log_file.c_str(), O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0644));
  if (file) write_all(file.get(), line + '\n');
}

}  // namespace bindd::oci
