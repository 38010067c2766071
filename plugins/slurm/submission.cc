#include "plugins/slurm/submission.h"

#include <array>
#include <cstdlib>
#include <optional>
#include <string>
#include <vector>

#include "agent/base/file.h"
#include "agent/base/text.h"
#include "plugins/slurm/translate.h"

namespace bindd::slurm {
namespace {

constexpr std::array<std::string_view, 9> kOptionNames = {
    "bunit", "bamount", "btype", "bfilter", "bsort", "bstart", "bstop", "bstrategy", "binding"};

constexpr RequestField kOneWordField = {
    {},
    "binding",
    RequestField::Type::kText,
    "NAME=VALUE,...",
    "any fields of bindd-request(7) in one word, such as bunit=X,bnear=auto"};

struct Option {
  std::string name;
  std::string value_name;
  std::string help;
  std::optional<std::string> value;
  // From the enclosing allocation, and not from this command line.
  bool inherited = false;
};

std::array<Option, kOptionNames.size()> options;

int remember_option(int index, const char* value, int /*remote*/) noexcept try {
  Option& option = options.at(index);
  option.value = value == nullptr ? "" : value;
  option.inherited =
      !option.value->empty() &&
      option.value == own_variable("SLURM_SPANK__SLURM_SPANK_OPTION_bindd_" + option.name);
  return 0;
} catch (...) {
  return -1;
}

Result<PartialRequest> collect(bool inherited) {
  PartialRequest request;
  for (const Option& option : options) {
    if (!option.value || option.inherited != inherited) continue;
    BINDD_TRY(request.set(option.name, *option.value));
  }
  return request;
}

// Slurm gives a plugin no access to its own options, so they are read from srun's command line.
// A step that overlaps others, or that Slurm is told how to pin, takes no slots of its own.
Result<bool> step_joins_job(spank_t spank) {
  if (getenv("SLURM_OVERLAP") != nullptr || getenv("SLURM_CPU_BIND") != nullptr) return true;
  BINDD_ASSIGN(const std::string command_line, read_file("/proc/self/cmdline"));
  std::vector<std::string_view> words = split(command_line, '\0');
  int program_words = 0;
  char** program = nullptr;
  spank_get_item(spank, S_JOB_ARGV, &program_words, &program);
  // The last word is the empty one after the final NUL.
  words.resize(words.size() - std::min<size_t>(words.size(), program_words + 1));
  return has_option(words, "--overlap", 7) || has_option(words, "--cpu-bind", 7) ||
         has_option(words, "--cpu_bind", 6);
}

}  // namespace

Result<PartialRequest> parse_users_request(std::string_view word) {
  PartialRequest request;
  if (!word.empty()) {
    BINDD_TRY(request.set("binding", word));
  }
  if (request.has(RequestKey::kParent)) {
    return invalid("-parent: Slurm decides what a job lies in; use --reservation");
  }
  BINDD_TRY(request.checked());
  return request;
}

Result<> register_options(spank_t spank) {
  for (size_t index = 0; index < options.size(); ++index) {
    const RequestField* found = find_request_field(kOptionNames[index]);
    const RequestField& field = found == nullptr ? kOneWordField : *found;
    Option& option = options[index];
    option = {std::string(field.name), std::string(field.value_name), std::string(field.help)};
    spank_option entry = {.name = option.name.data(),
                          .arginfo = option.value_name.data(),
                          .usage = option.help.data(),
                          .has_arg = 1,
                          .val = static_cast<int>(index),
                          .cb = remember_option};
    if (const spank_err_t status = spank_option_register(spank, &entry); status != ESPANK_SUCCESS) {
      return invalid(fmt::format("cannot add --{}: {}", option.name, spank_strerror(status)));
    }
  }
  return Done{};
}

Result<> submit_request(spank_t spank) {
  BINDD_ASSIGN(const PartialRequest own, collect(/*inherited=*/false));
  // What was inherited was checked when it was given. It fails here only if a step overrode part
  // of it with another option, and then the job's record has the request.
  Result<PartialRequest> inherited = collect(/*inherited=*/true);
  PartialRequest request = inherited ? *std::move(inherited) : PartialRequest();
  request.override_with(own);
  const std::string word = request.to_string();
  BINDD_TRY(parse_users_request(word));
  // Slurm drops a variable that is empty.
  const spank_err_t status =
      word.empty() ? spank_job_control_unsetenv(spank, kJobRequestVariable)
                   : spank_job_control_setenv(spank, kJobRequestVariable, word.c_str(), 1);
  if (status == ESPANK_SUCCESS) return Done{};
  return invalid(fmt::format("cannot add the request to the job: {}", spank_strerror(status)));
}

Result<> describe_step(spank_t spank) {
  BINDD_ASSIGN(const PartialRequest own, collect(/*inherited=*/false));
  BINDD_ASSIGN(const bool joins, step_joins_job(spank));
  setenv(kStepRequestVariable, own.to_string().c_str(), 1);
  setenv(kStepJoinsVariable, joins ? "1" : "", 1);
  return Done{};
}

}  // namespace bindd::slurm
