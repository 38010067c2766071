#include "plugins/slurm/submission.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdlib>
#include <optional>
#include <vector>

#include "agent/base/environment.h"
#include "agent/base/file.h"
#include "agent/base/text.h"
#include "agent/client/adapter.h"
#include "plugins/slurm/srun_line.h"

namespace bindd::slurm {
namespace {

// From srun to its step. Names that begin with SLURM_ survive --export=NONE. All parts of a step
// get one environment, so each part but the first has its own two, with its het group at the end.
constexpr std::string_view kStepRequestVariable = "SLURM_BINDD_REQUEST";
constexpr std::string_view kStepKindVariable = "SLURM_BINDD_JOINS";
constexpr std::string_view kOverlaps = "1";
constexpr std::string_view kHasCpuBind = "cpu-bind";
constexpr std::string_view kPlainPart = "0";

constexpr const char* kSizeVariable = "SLURM_CPUS_PER_TASK";
// Its value, where the plugin set it and the user did not.
constexpr const char* kPassedSizeVariable = "SLURM_BINDD_CPUS_PER_TASK";

constexpr std::array<std::string_view, 9> kOptionNames = {
    "bunit", "bamount", "btype", "bfilter", "bsort", "bstart", "bstop", "bstrategy", "binding"};

constexpr RequestField kOneWordField = {
    .name = "binding",
    .value_name = "NAME=VALUE,...",
    .help = "any fields of bindd-request(7) in one word, such as bamount=4,bwithin=l3"};

struct Option {
  std::string name;
  std::string value_name;
  std::string help;
  // For the part that Slurm is reading.
  std::optional<std::string> own;
  std::optional<std::string> inherited;
};

std::array<Option, kOptionNames.size()> options;
int parts_read = 0;

// Slurm also calls this with what the environment has from an enclosing job or an earlier part.
int remember_option(int index, const char* given, int /*remote*/) noexcept try {
  Option& option = options.at(index);
  const std::string value = given == nullptr ? "" : given;
  const std::string variable = "SLURM_SPANK__SLURM_SPANK_OPTION_bindd_" + option.name;
  const bool inherited =
      !option.inherited && !value.empty() && value == environment(variable.c_str());
  // scrontab reads a plugin's options, but sends none of them to slurmctld.
  if (!inherited && std::string_view(program_invocation_short_name) == "scrontab") {
    log_error(
        fmt::format("scrontab cannot pass --{0} on to the job; put `srun --{0}=...` in the "
                    "entry's command, and give the entry enough CPUs with -c",
                    option.name));
    return -1;
  }
  (inherited ? option.inherited : option.own) = value;
  return 0;
} catch (...) {
  return -1;
}

// Forgets them, for the next part.
Result<PartialRequest> take_options(std::optional<std::string> Option::* origin) {
  PartialRequest request;
  for (Option& option : options) {
    if (const auto value = std::exchange(option.*origin, std::nullopt)) {
      BINDD_TRY(request.set(option.name, *value));
    }
  }
  return request;
}

Result<> send_to_job(spank_t spank, const std::string& word) {
  // Slurm drops a variable that is empty.
  const spank_err_t status =
      word.empty() ? spank_job_control_unsetenv(spank, kJobRequestVariable)
                   : spank_job_control_setenv(spank, kJobRequestVariable, word.c_str(), 1);
  if (status == ESPANK_SUCCESS) return Done{};
  return invalid(fmt::format("cannot add the request to the job: {}", spank_strerror(status)));
}

std::vector<std::string> step_variables_in(char** entries) {
  std::vector<std::string> names;
  for (; entries != nullptr && *entries != nullptr; ++entries) {
    const std::string_view entry = *entries;
    if (entry.starts_with("SLURM_BINDD_")) names.emplace_back(entry.substr(0, entry.find('=')));
  }
  return names;
}

Result<> send_to_step(const std::string& word, bool is_first) {
  static std::optional<SrunLine> line;
  if (is_first) {
    BINDD_ASSIGN(const std::string words, read_file("/proc/self/cmdline"));
    line.emplace(words);
  }
  if (!line) return invalid("srun's command line was not read");
  const SrunPart part = line->next(optind);
  const auto is_set = [](const char* name) { return getenv(name) != nullptr; };
  const bool overlaps =
      part.overlaps || is_set("SLURM_OVERLAP") || is_set("SLURM_EXTERNAL_LAUNCHER");
  const std::string_view kind = overlaps                                        ? kOverlaps
                                : part.has_cpu_bind || is_set("SLURM_CPU_BIND") ? kHasCpuBind
                                : is_first                                      ? ""
                                                                                : kPlainPart;
  const std::string suffix = is_first ? "" : fmt::format("_{}", part.het_group);
  setenv(fmt::format("{}{}", kStepRequestVariable, suffix).c_str(), word.c_str(), 1);
  setenv(fmt::format("{}{}", kStepKindVariable, suffix).c_str(), std::string(kind).c_str(), 1);
  return Done{};
}

}  // namespace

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

Result<> submit_part(spank_t spank) {
  const bool is_first = parts_read++ == 0;
  BINDD_ASSIGN(const PartialRequest own, take_options(&Option::own));
  // What was inherited was checked when it was given. It fails here only if a step overrode part
  // of it with another option, and then the job's record has the request.
  const Result<PartialRequest> inherited = take_options(&Option::inherited);
  PartialRequest request = is_first && inherited ? *inherited : PartialRequest();
  for (Option& option : options) option.inherited.reset();
  request.override_with(own);
  BINDD_TRY(read_users_request(request.to_string()));
  BINDD_TRY(send_to_job(spank, request.to_string()));
  if (spank_context() != S_CTX_LOCAL) return Done{};
  // sbatch and salloc make that copy, but not an srun that makes its own job.
  if (is_first && !request.empty() && environment("SLURM_JOB_ID").empty()) {
    setenv(kJobRequestCopy, request.to_string().c_str(), 1);
  }
  return send_to_step(own.to_string(), is_first);
}

void pass_size_to_steps(spank_t spank, int cpus_per_task) {
  // srun refuses to have both that variable and this one.
  const bool counts_by_gpu = !step_variable(spank, "SLURM_CPUS_PER_GPU").empty();
  if (cpus_per_task <= 1 || counts_by_gpu || !step_variable(spank, kSizeVariable).empty()) return;
  for (const char* name : {kSizeVariable, kPassedSizeVariable}) {
    spank_setenv(spank, name, std::to_string(cpus_per_task).c_str(), /*overwrite=*/1);
  }
}

Result<> drop_inherited_size() {
  const std::string passed(environment(kPassedSizeVariable));
  if (passed.empty() || passed != environment(kSizeVariable)) return Done{};
  BINDD_ASSIGN(const std::string words, read_file("/proc/self/cmdline"));
  if (SrunLine(words).may_name_units()) unsetenv(kSizeVariable);
  return Done{};
}

StepOrder StepOrder::take(spank_t spank, int het_group) {
  const auto read = [&](std::string_view name, std::string_view suffix) {
    return step_variable(spank, fmt::format("{}{}", name, suffix));
  };
  std::string suffix = fmt::format("_{}", het_group);
  if (read(kStepKindVariable, suffix).empty()) suffix.clear();
  const std::string kind = read(kStepKindVariable, suffix);
  StepOrder order = {.request = read(kStepRequestVariable, suffix),
                     .overlaps = kind == kOverlaps,
                     .has_cpu_bind = kind == kHasCpuBind};
  for (const std::string& name : step_variables_in(item<char**>(spank, S_JOB_ENV))) {
    spank_unsetenv(spank, name.c_str());
  }
  return order;
}

}  // namespace bindd::slurm
