#include "agent/cli/surprises.h"

#include <unistd.h>

#include <algorithm>
#include <climits>

#include "agent/base/text.h"
#include "agent/cli/output.h"

namespace bindd::cli {
namespace {

constexpr std::string_view kJoinAnnotation = "io.bindd.job=";

bool is_one_of(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::ranges::count(words, word) > 0;
}

std::string_view base_name(std::string_view path) { return path.substr(path.rfind('/') + 1); }

// The first word that is no option, no option's value and no group of verbs.
bool starts_container(std::span<const std::string> arguments) {
  bool may_be_value = false;
  for (const std::string& word : arguments) {
    if (is_one_of(word, {"run", "start", "restart", "exec", "build", "up", "play"})) return true;
    const bool is_group = is_one_of(word, {"container", "pod", "compose", "buildx", "kube"});
    if (!word.starts_with('-') && !may_be_value && !is_group) return false;
    may_be_value = word.starts_with('-') && word.find('=') == std::string::npos;
  }
  return false;
}

// Such a container stays in the cgroup of the command, or joins a binding by itself.
bool stays_bound(std::span<const std::string> arguments, bool is_root) {
  const std::string line = fmt::format("{} ", fmt::join(arguments, " "));
  const auto has = [&](std::string_view text) { return line.find(text) != std::string::npos; };
  return has(kJoinAnnotation) || has("--cgroups=disabled ") || has("--cgroups disabled ") ||
         (is_root && (has("--cgroups=split ") || has("--cgroups split ")));
}

}  // namespace

void warn_of_counts(const AcquireCall& call) {
  if (!call.source.empty()) return;
  if (call.cpus && call.cpus->size() == 1 && call.cpus->first() > 0) {
    warn(fmt::format("-cpus {0} means CPU number {0}; to ask for that many cores, use -cores {0}",
                     call.cpus->first()));
  }
  warn_of_gpu_count(call.gpus);
}

void warn_of_gpu_count(std::string_view gpus) {
  const std::string count = to_lower(trim(gpus));
  const Result<GpuSet> numbers = GpuSet::parse(count);
  if (count != "all" && (!numbers || numbers->empty())) return;
  const bool is_count = count == "all" || parse_integer(count, 1, INT_MAX);
  warn(
      fmt::format("-gpus {} holds no GPU: it lists a scheduler's devices, such as gpu:0; "
                  "to ask for that many GPUs, use -bgpus {}",
                  count, is_count ? count : fmt::to_string(numbers->size())));
}

void warn_of_ignored_request(const Grant& grant) {
  if (grant.ignored.empty()) return;
  warn(
      fmt::format("job {} exists, so the command joins it and {} is ignored; use another -job for "
                  "separate CPUs, or -parent for a part of that job's CPUs",
                  quote(grant.job), grant.ignored));
}

void warn_of_container_engine(std::span<const std::string> command, const AcquireCall& call) {
  const auto is_engine = [](std::string_view word) {
    return is_one_of(base_name(word),
                     {"docker", "podman", "nerdctl", "docker-compose", "podman-compose"});
  };
  const std::string_view first = base_name(command.front());
  if (!is_engine(first) && !is_one_of(first, {"sudo", "env", "nice", "time", "timeout"})) return;
  const auto engine = std::ranges::find_if(command, is_engine);
  if (engine == command.end()) return;
  const std::span<const std::string> arguments(engine + 1, command.end());
  if (!starts_container(arguments) || stays_bound(arguments, first == "sudo" || geteuid() == 0))
    return;
  const std::string_view name = split(base_name(*engine), '-').front();
  const std::string request = call.request.empty() ? "cores=1" : call.request.to_string();
  warn(fmt::format(
      "{0} starts its containers outside this binding, so they are not bound. Without bindctl, "
      "write \"{0} run --runtime bindd --annotation io.bindd.request={1} IMAGE\". To queue the "
      "container, give bindctl \"-job {2}\" and give {0} \"--runtime bindd --annotation "
      "io.bindd.job={2}\". "
      "See bindd-oci(1)",
      name, printable(request), call.job.empty() ? "NAME" : printable(call.job)));
}

Result<> check_container_joins(std::span<const std::string> command, const AcquireCall& call,
                               const Grant& grant) {
  if (call.job.empty() || grant.job == call.job) return Done{};
  const std::string annotation = fmt::format("{}{}", kJoinAnnotation, call.job);
  if (std::ranges::none_of(command, [&](const auto& word) { return word.ends_with(annotation); }))
    return Done{};
  return invalid(
      fmt::format("-job: another run has the id {}, so the container would share that "
                  "run's CPUs; choose another id",
                  quote(call.job)));
}

}  // namespace bindd::cli
