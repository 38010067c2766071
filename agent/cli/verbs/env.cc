#include <sched.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <map>

#include "agent/base/text.h"
#include "agent/cli/output.h"
#include "agent/cli/verbs/verbs.h"
#include "agent/client/enter_grant.h"
#include "agent/client/gpu_environment.h"
#include "agent/client/job_environment.h"
#include "agent/model/topology.h"

namespace bindd::cli {
namespace {

enum class EnvFormat { kShell, kPlain, kRankfile, kHydra, kOmp, kRun };
constexpr auto names_of(EnvFormat) {
  return std::to_array<std::string_view>({"shell", "plain", "rankfile", "hydra", "omp", "run"});
}

std::string shell_quoted(std::string_view text) {
  std::string quoted = "'";
  for (const char letter : text) quoted += letter == '\'' ? "'\\''" : std::string(1, letter);
  return quoted + '\'';
}

// So that nothing is left over from another job or slot.
std::string unset_stale_variables(std::vector<std::string> names) {
  names.insert(names.end(), kOccasionalVariables.begin(), kOccasionalVariables.end());
  std::string lines;
  for (const std::string& name : names) {
    if (std::getenv(name.c_str()) != nullptr) lines += fmt::format("unset {}\n", name);
  }
  return lines;
}

Result<int> print_variables(const Variables& variables, EnvFormat format,
                            const std::vector<std::string>& stale = {}) {
  json::object object;
  std::string text = format == EnvFormat::kShell ? unset_stale_variables(stale) : "";
  for (const auto& [name, value] : variables) {
    object[name] = value;
    text += format == EnvFormat::kPlain ? fmt::format("{}={}\n", name, value)
                                        : fmt::format("export {}={}\n", name, shell_quoted(value));
  }
  return print_answer(object, text);
}

Result<int> print_job_variables(const Grant& grant, std::optional<int> slot, EnvFormat format) {
  Variables variables = job_environment(grant, slot);
  const GpuVariables gpus = gpu_variables(grant, slot, GpuSurroundings::of_this_process());
  variables.insert(variables.end(), gpus.set.begin(), gpus.set.end());
  return print_variables(variables, format, gpus.unset);
}

std::map<std::string, std::string> own_variables() {
  std::map<std::string, std::string> variables;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    if (const size_t equals = text.find('='); equals != std::string_view::npos)
      variables.emplace(text.substr(0, equals), text.substr(equals + 1));
  }
  return variables;
}

// For a program that joins a job by itself: all that `run` would have changed, and the socket.
Result<int> print_changes_of_run(const Agent& agent, const Grant& grant, std::optional<int> slot) {
  unsetenv("BINDD_SOCKET");
  auto before = own_variables();
  adopt_environment(grant, slot);
  setenv("BINDD_SOCKET", agent.socket().c_str(), /*replace=*/1);
  json::object changes;
  std::string text;
  for (const auto& [name, value] : own_variables()) {
    if (const auto old = before.extract(name); old && old.mapped() == value) continue;
    changes[name] = value;
    text += fmt::format("export {}={}\n", name, shell_quoted(value));
  }
  for (const auto& [name, value] : before) {
    changes[name] = nullptr;
    text += fmt::format("unset {}\n", name);
  }
  return print_answer(changes, text);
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
Result<int> print_rankfile(Agent& agent, const Grant& grant, std::optional<int> slot) {
  BINDD_ASSIGN(const HostDescription topology, agent.call(TopologyCall{}));
  BINDD_ASSIGN(const HostStatus host, agent.call(HostStatusCall{}));
  std::vector<CpuSet> cores = cores_of(topology);
  const CpuSet visible = own_cpuset();
  if (host.enforcement != Enforcement::kNone && visible.contains(grant.cpus)) {
    std::erase_if(cores, [&](const CpuSet& core) { return !core.intersects(visible); });
  }
  utsname names{};
  uname(&names);
  const std::string lines = open_mpi_rankfile(grant, slot, names.nodename, cores);
  return print_answer({{"rankfile", lines}}, lines);
}

struct EnvCommand : Command {
  JobStatusCall call{.detail = true};
  EnvFormat format = EnvFormat::kShell;

  void declare(Flags& flags) override {
    flags.add(call.job);
    flags.add(kSlotField, call.slot);
    flags.add({"format", "FORMAT", "shell, plain (unquoted), rankfile, hydra, omp or run"}, format);
  }

  Result<int> run(const Invocation& invocation) override {
    BINDD_ASSIGN(Agent agent, invocation.connect());
    BINDD_ASSIGN(const Grant grant, agent.call(call));
    switch (format) {
      case EnvFormat::kRankfile:
        return print_rankfile(agent, grant, call.slot);
      case EnvFormat::kHydra:
        return print_variables({{"HYDRA_BINDING", hydra_binding(grant, call.slot)}}, format);
      case EnvFormat::kOmp:
        return print_variables({{"OMP_PLACES", omp_places(grant, call.slot)}}, format);
      case EnvFormat::kRun:
        return print_changes_of_run(agent, grant, call.slot);
      default:
        return print_job_variables(grant, call.slot, format);
    }
  }
};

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
      .example = "eval \"$(bindctl env -job 42 -slot 0)\"",
      .command = make_command<EnvCommand>,
  };
}

}  // namespace bindd::cli
