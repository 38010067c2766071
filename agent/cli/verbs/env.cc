#include <sched.h>
#include <sys/utsname.h>

#include <algorithm>
#include <array>
#include <cstdlib>

#include "agent/base/text.h"
#include "agent/cli/agent.h"
#include "agent/cli/flags.h"
#include "agent/cli/output.h"
#include "agent/cli/verbs/verbs.h"
#include "agent/client/job_environment.h"
#include "agent/model/topology.h"

DEFINE_string(format, "shell", "shell, plain (unquoted), rankfile, hydra or omp");

namespace bindd::cli {
namespace {

constexpr std::array<std::string_view, 5> kFormats = {"shell", "plain", "rankfile", "hydra", "omp"};

std::string shell_quoted(std::string_view text) {
  std::string quoted = "'";
  for (const char letter : text) quoted += letter == '\'' ? "'\\''" : std::string(1, letter);
  return quoted + '\'';
}

// So that nothing is left over from another job or slot.
std::string unset_stale_variables() {
  std::string lines;
  for (const char* name : kOccasionalVariables) {
    if (std::getenv(name) != nullptr) lines += fmt::format("unset {}\n", name);
  }
  return lines;
}

Result<int> print_variables(const Variables& variables, std::string_view format) {
  json::object object;
  std::string text = format == "shell" ? unset_stale_variables() : "";
  for (const auto& [name, value] : variables) {
    object[name] = value;
    text += format == "plain" ? fmt::format("{}={}\n", name, value)
                              : fmt::format("export {}={}\n", name, shell_quoted(value));
  }
  return print_answer(object, text);
}

// The kernel cuts a mask of every CPU down to this process's cpuset.
CpuSet own_cpuset() {
  std::vector<uint64_t> words(kMaxThreads / 64, ~uint64_t{0});
  auto* mask = reinterpret_cast<cpu_set_t*>(words.data());
  sched_setaffinity(0, kMaxThreads / 8, mask);
  sched_getaffinity(0, kMaxThreads / 8, mask);
  return CpuSet::from_words(words);
}

// The cores are numbered for an mpirun that starts where this process runs.
Result<int> print_rankfile(Agent& agent, const json::object& grant) {
  BINDD_ASSIGN(const json::object topology, agent.call("Topology", {}));
  BINDD_ASSIGN(const json::object host, agent.call("Status", {}));
  std::vector<CpuSet> cores = cores_of(topology);
  const CpuSet visible = own_cpuset();
  if (text_at(host, "enforcement") != "none" && visible.contains(cpus_at(grant, "cpus"))) {
    std::erase_if(cores, [&](const CpuSet& core) { return !core.intersects(visible); });
  }
  utsname names{};
  uname(&names);
  const std::string lines = open_mpi_rankfile(grant, chosen_slot(), names.nodename, cores);
  return print_answer({{"rankfile", lines}}, lines);
}

Result<int> env(const Invocation& /*invocation*/) {
  const std::string format = to_lower(trim(FLAGS_format));
  if (std::find(kFormats.begin(), kFormats.end(), format) == kFormats.end()) {
    return invalid(fmt::format("-format: {} is not one of shell plain rankfile hydra omp",
                               quote(FLAGS_format)));
  }
  BINDD_ASSIGN(json::object parameters, job_parameters({"slot"}));
  parameters["detail"] = true;
  BINDD_ASSIGN(Agent agent, Agent::connect());
  BINDD_ASSIGN(const json::object grant, agent.call("Status", std::move(parameters)));

  const std::optional<int> slot = chosen_slot();
  if (format == "rankfile") return print_rankfile(agent, grant);
  if (format == "hydra") {
    return print_variables({{"HYDRA_BINDING", hydra_binding(grant, slot)}}, format);
  }
  if (format == "omp") return print_variables({{"OMP_PLACES", omp_places(grant, slot)}}, format);
  return print_variables(job_environment(grant, slot), format);
}

}  // namespace

Verb env_verb() {
  return {
      .name = "env",
      .summary = "print a job's variables, or its binding for MPI or OpenMP",
      .usage = "-job ID [-slot K] [-format FORMAT]",
      .description =
          "Prints the job's variables, quoted for eval, with the devices nearest to the job\n"
          "or the slot. Other formats give an Open MPI rankfile, HYDRA_BINDING for MPICH,\n"
          "and OMP_PLACES.",
      .flags = job_flags({{"slot", "K"}, {"format", "FORMAT"}}),
      .example = "eval \"$(bindctl env -job 42 -slot 0)\"",
      .main = env,
  };
}

}  // namespace bindd::cli
