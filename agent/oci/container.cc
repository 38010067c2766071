#include "agent/oci/container.h"

#include <algorithm>
#include <filesystem>
#include <set>

#include "agent/base/text.h"
#include "agent/client/job_environment.h"
#include "agent/oci/container_gpus.h"

namespace bindd::oci {
namespace {

constexpr std::string_view kCpusPath = "/linux/resources/cpu/cpus";

// An engine's id has 64 digits, of which `docker ps` shows 12.
std::string job_of_container(const std::string& id) {
  const bool is_hash =
      id.size() == 64 && id.find_first_not_of("0123456789abcdef") == std::string::npos;
  return is_hash ? id.substr(0, 12) : id;
}

// A container that may use less than one CPU would waste a core of its own, so it gets none.
int64_t cores_for_quota(const JsonDocument& config) {
  constexpr int64_t kUsualPeriod = 100'000;
  const int64_t quota = config.integer_at("/linux/resources/cpu/quota");
  int64_t period = config.integer_at("/linux/resources/cpu/period");
  if (period <= 0) period = kUsualPeriod;
  return quota < period ? 0 : (quota - 1) / period + 1;
}

std::optional<std::string> find_variable(const json::array& list, std::string_view name) {
  const std::string prefix = fmt::format("{}=", name);
  for (auto entry = list.rbegin(); entry != list.rend(); ++entry) {
    const json::string* text = entry->if_string();
    if (text != nullptr && text->starts_with(prefix))
      return std::string(text->subview(prefix.size()));
  }
  return std::nullopt;
}

// A bundle that is used a second time still has the CPUs that bindd-oci wrote into it.
Result<CpuSet> read_cpuset(const JsonDocument& config, const std::string& job) {
  const std::string cpus = config.string_at(kCpusPath);
  const json::array variables = config.array_at("/process/env");
  const bool is_own = find_variable(variables, "BINDD_JOB") == job &&
                      find_variable(variables, "BINDD_CPUS") == cpus;
  return CpuSet::parse(is_own ? "" : cpus).context("--cpuset-cpus");
}

// A runtime fails if it is given a limit that the kernel cannot set. The root of cgroup v2 has no
// file for a limit, so on both versions the file lies one folder down.
bool kernel_has_limit(std::string_view file) {
  std::error_code error;
  return std::ranges::any_of(
      std::filesystem::directory_iterator("/sys/fs/cgroup", error),
      [&](const auto& cgroup) { return exists(cgroup.path() / file, error); });
}

}  // namespace

Result<std::optional<Wish>> read_wish(const JsonDocument& config, const std::string& id,
                                      const ContainerConfig& site) {
  const std::string request(trim(config.string_at("/annotations/io.bindd.request")));
  const std::string joined(trim(config.string_at("/annotations/io.bindd.job")));
  Wish wish{.job = job_of_container(id)};
  if (!request.empty() && !joined.empty()) {
    return invalid(
        "io.bindd.request and io.bindd.job exclude each other; for a part of a job's CPUs, add "
        "parent=JOB to the request");
  }
  if (!request.empty()) {
    BINDD_TRY(wish.request.set("binding", request).context("io.bindd.request"));
  } else if (!joined.empty()) {
    wish = {Wish::Kind::kJoin, joined};
  } else {
    const int64_t cores = site.bind_cpus ? cores_for_quota(config) : 0;
    if (cores == 0 || !wish.request.set("cores", fmt::to_string(cores)))
      return std::optional<Wish>();
    wish.kind = Wish::Kind::kCpuQuota;
  }
  const Result<CpuSet> cpuset = read_cpuset(config, wish.job);
  if (!cpuset && wish.kind == Wish::Kind::kCpuQuota) return std::optional<Wish>();
  BINDD_ASSIGN(wish.cpuset, cpuset);
  if (!wish.cpuset.empty()) {
    std::optional<CpuSet>& allowed = wish.request.give(RequestKey::kAllowed).allowed;
    allowed = allowed.value_or(wish.cpuset) & wish.cpuset;
    if (allowed->empty()) return invalid("io.bindd.request: allowed has no CPU of --cpuset-cpus");
  }
  return std::optional(std::move(wish));
}

void write_variables(const Grant& grant, std::string_view path, JsonDocument& document) {
  const json::array before = document.array_at(path);
  auto [unset, variables] = container_gpu_variables(
      grant, {.variable = [&](const char* name) { return find_variable(before, name); }});
  for (auto& variable : job_environment(grant, std::nullopt))
    variables.push_back(std::move(variable));

  std::set<std::string, std::less<>> replaced(unset.begin(), unset.end());
  replaced.insert(kOccasionalVariables.begin(), kOccasionalVariables.end());
  for (const auto& [name, value] : variables) replaced.insert(name);
  json::array after;
  for (const json::value& entry : before) {
    const json::string* text = entry.if_string();
    if (text == nullptr || !replaced.contains(split(*text, '=').front())) after.push_back(entry);
  }
  for (const auto& [name, value] : variables) after.emplace_back(name + '=' + value);
  document.set(path, after);
}

void write_cpuset(const Grant& grant, JsonDocument& config) {
  config.set(kCpusPath, json::string(grant.cpus.to_string()));
  if (grant.memory_policy == MemoryMode::kLocal && grant.memory_nodes)
    config.set("/linux/resources/cpu/mems", json::string(grant.memory_nodes->to_string()));
}

void write_memory_limit(const Grant& grant, JsonDocument& config) {
  if (grant.mem_bytes == 0) return;
  const auto lower = [&](std::string_view path) {
    const int64_t own = config.integer_at(path);
    if (own <= 0 || own > grant.mem_bytes) config.set(path, grant.mem_bytes);
  };
  lower("/linux/resources/memory/limit");
  // OCI's "swap" limits the sum of memory and swap. On v2, runc hides a sum that leaves no swap
  // from systemd, which then lifts the limit.
  if (kernel_has_limit("memory.memsw.limit_in_bytes")) lower("/linux/resources/memory/swap");
  if (kernel_has_limit("memory.swap.max"))
    config.set("/linux/resources/unified/memory.swap.max", json::string("0"));
}

// Under systemd the path is SLICE:PREFIX:ID, and it means the unit PREFIX-ID.scope. The fence has
// drop-ins for docker-*.scope and libpod-*.scope.
void leave_fence(JsonDocument& config) {
  constexpr std::string_view kPath = "/linux/cgroupsPath";
  const std::string path = config.string_at(kPath);
  std::vector<std::string_view> parts = split(path, ':');
  if (parts.size() != 3) return;
  if (parts[1] == "libpod") parts[1] = "libpod_bound";
  if (parts[1] == "docker") parts[1] = "docker_bound";
  config.set(kPath, json::string(fmt::format("{}", fmt::join(parts, ":"))));
}

}  // namespace bindd::oci
