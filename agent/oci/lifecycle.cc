#include "agent/oci/lifecycle.h"

#include <sys/stat.h>

#include <algorithm>
#include <filesystem>

#include "agent/base/file.h"
#include "agent/base/text.h"
#include "agent/client/agent.h"
#include "agent/client/enter_grant.h"
#include "agent/enforce/host_cpus.h"
#include "agent/oci/container.h"
#include "agent/oci/container_gpus.h"

namespace bindd::oci {
namespace {

// The file keeps its owner and its mode.
Result<> overwrite(const std::string& path, std::string_view text) {
  const UniqueFd file(open(path.c_str(), O_WRONLY | O_TRUNC | O_CLOEXEC));
  if (file && write_all(file.get(), text)) return Done{};
  return errno_error(ErrorKind::kEnforcement, "cannot write " + quote(path));
}

Result<JsonDocument> read_document(const std::string& path) {
  BINDD_ASSIGN(std::string text, read_file(path));
  return JsonDocument::parse(std::move(text)).context(printable(path));
}

// A call that can do without the agent does not wait for a dead agent to come back.
Result<Agent> connect(const Config& site, bool is_optional) {
  if (is_optional) BINDD_TRY(Client::connect(default_socket_path(), site.adapters.timeout));
  return Agent::connect({.deadline = site.adapters.timeout});
}

// A rootless engine's user seems to be root in its namespace, but init belongs to nobody there.
bool is_root() {
  struct stat init{};
  return geteuid() == 0 && stat("/proc/1", &init) == 0 && init.st_uid == 0;
}

JobName name_of(const Grant& grant) { return {grant.job, grant.source, grant.creator}; }

// The process's path in the hierarchy that has cpusets.
std::string cgroup_of(int64_t pid) {
  const Result<std::string> path = read_file(fmt::format("/proc/{}/cgroup", pid));
  std::string unified;
  for (const std::string_view line : split(path ? *path : std::string_view(), '\n')) {
    const std::string_view controllers = line.substr(0, line.find(":/") + 1);
    if (controllers.find("cpuset") != std::string_view::npos)
      return std::string(line.substr(controllers.size()));
    if (controllers == "0::") unified = line.substr(controllers.size());
  }
  return unified;
}

// The cgroup that the runtime made for the container, and named after it. The process may be in a
// cgroup below that one. Empty for a container that shares the cgroup of whatever started it.
std::string own_cgroup(std::filesystem::path path, const std::string& id) {
  for (; path.has_relative_path(); path = path.parent_path()) {
    const std::string name = path.extension() == ".scope" ? path.stem() : path.filename();
    if (name == id || name.ends_with('-' + id) || name.ends_with(':' + id)) return path;
  }
  return "";
}

class Creation {
 public:
  Creation(const RuntimeCall& call, const Runtime& runtime, const Config& site, Wish wish)
      : call_(call), runtime_(runtime), site_(site), wish_(std::move(wish)) {}

  Result<int> run(const std::string& path, const JsonDocument& original) {
    if (const Result<> granted = get_grant(); !granted) {
      if (!is_optional()) return granted.error();
      log_unbound(granted.error());
      return runtime_.become();
    }
    BINDD_TRY(overwrite(path, edited(original).text()));
    BINDD_TRY(adopt_memory_policy(grant_));  // The container inherits it through the runtime.
    BINDD_ASSIGN(const int code, runtime_.run());
    const Result<> bound = code == 0 ? hand_over() : Done{};
    if (code != 0 || !bound) (void)overwrite(path, original.text());
    if (bound) return code;
    if (is_optional() && restore_cpuset()) {
      log_unbound(bound.error());
      return 0;
    }
    (void)runtime_.ask({"delete", "--force"});
    return bound.error();
  }

 private:
  bool is_optional() const { return wish_.kind == Wish::Kind::kCpuQuota; }
  bool joins() const { return wish_.kind == Wish::Kind::kJoin; }
  bool has_cpuset() const {
    return grant_.is_bound() && grant_.instance == Instance::kSet && is_root();
  }
  void log_unbound(const Error& cause) const {
    call_.log("warning", "the container runs unbound: " + Failure::of(cause).text());
  }

  Result<> get_grant() {
    BINDD_ASSIGN(agent_, connect(site_, is_optional()));
    if (!joins()) {
      BINDD_ASSIGN(
          grant_,
          agent_->call(AcquireCall{
              .job = wish_.job, .request = wish_.request, .pid = getpid(), .detail = true}));
      return Done{};
    }
    BINDD_ASSIGN(
        grant_,
        agent_->call(JobStatusCall{.job = {wish_.job}, .detail = true}).context("io.bindd.job"));
    if (wish_.cpuset.empty() || wish_.cpuset.contains(grant_.cpus)) return Done{};
    return invalid(fmt::format("io.bindd.job: job {} holds {}, which --cpuset-cpus excludes",
                               quote(grant_.job), name_cpus(grant_.cpus)));
  }

  JsonDocument edited(JsonDocument config) const {
    write_variables(grant_, "/process/env", config);
    write_gpu_nodes(grant_, config);
    if (has_cpuset()) {
      write_cpuset(grant_, config);
      write_memory_limit(grant_, config);
      if (site_.fence) leave_fence(config);
    }
    return config;
  }

  Result<> hand_over() {
    BINDD_ASSIGN(const JsonDocument state, runtime_.state());
    const auto pid = static_cast<int>(state.integer_at("/pid"));
    const std::string cgroup = is_root() ? own_cgroup(cgroup_of(pid), call_.id) : "";
    // The agent must find the engine's own cpuset, to go back to it after `release -force`. And
    // crun has written the grant's CPUs to an inner cgroup too, where they would hinder a resize.
    const bool is_widened = !cgroup.empty() && grant_.cgroup.empty() && restore_cpuset();
    const AttachCall attach{.job = name_of(grant_),
                            .pid = pid,
                            .in_place = !cgroup.empty(),
                            .cgroup = cgroup,
                            .anchor = !joins()};
    BINDD_ASSIGN(const Grant bound, agent_->call(attach).context("cannot bind the container"));
    return is_widened && !bound.cgroup.ends_with(cgroup) ? set_cpuset(bound.cpus) : Done{};
  }

  // Gives the container the CPUs that it would have had without bindd.
  Result<> restore_cpuset() const {
    return set_cpuset(wish_.cpuset.empty() ? online_cpus() : wish_.cpuset);
  }

  Result<> set_cpuset(const CpuSet& cpus) const {
    if (has_cpuset()) BINDD_TRY(runtime_.ask({"update", "--cpuset-cpus", cpus.to_string()}));
    return Done{};
  }

  const RuntimeCall& call_;
  const Runtime& runtime_;
  const Config& site_;
  Wish wish_;
  std::optional<Agent> agent_;
  Grant grant_;
};

Result<> prepare_exec(const RuntimeCall& call, const Runtime& runtime, const Config& site) {
  BINDD_ASSIGN(const JsonDocument state, runtime.state());
  BINDD_ASSIGN(const JsonDocument config,
               read_document(state.string_at("/bundle") + "/config.json"));
  BINDD_ASSIGN(const std::optional<Wish> wish, read_wish(config, call.id, site.containers));
  if (!wish) return Done{};

  BINDD_ASSIGN(Agent agent, connect(site, /*is_optional=*/true));
  BINDD_ASSIGN(const Grant grant, agent.call(JobStatusCall{.job = {wish->job}, .detail = true}));
  const auto pid = static_cast<int>(state.integer_at("/pid"));
  if (std::ranges::count(grant.pids, pid) == 0)
    return Error{ErrorKind::kNotFound, "the container is not in job " + quote(grant.job)};
  if (!call.process.empty()) {
    BINDD_ASSIGN(JsonDocument process, read_document(call.process));
    write_variables(grant, "/env", process);
    BINDD_TRY(overwrite(call.process, process.text()));
  }
  BINDD_TRY(adopt_memory_policy(grant));

  // Where the container's own cgroup is not the grant's, the new process inherits its binding.
  const std::string cgroup = cgroup_of(pid);
  const std::string own = own_cgroup(cgroup, call.id);
  if (!own.empty() && grant.cgroup.ends_with(own)) return Done{};
  BINDD_TRY(agent.call(AttachCall{
      .job = name_of(grant), .pid = getpid(), .mask_only = !grant.cgroup.ends_with(cgroup)}));
  return Done{};
}

}  // namespace

Result<int> create(const RuntimeCall& call, const Runtime& runtime, const Config& site) {
  const std::string path = std::filesystem::path(call.bundle) / call.config;
  const Result<std::string> text = read_file(path);
  if (!text || call.id.empty()) return runtime.become();
  // The runtime judges a configuration that does not concern bindd.
  const Result<JsonDocument> config = JsonDocument::parse(*text).context(printable(path));
  if (!config) return text->find("io.bindd.") == text->npos ? runtime.become() : config.error();
  BINDD_ASSIGN(std::optional<Wish> wish, read_wish(*config, call.id, site.containers));
  if (!wish) return runtime.become();
  return Creation(call, runtime, site, *std::move(wish)).run(path, *config);
}

// An admin must be able to enter a container whatever has become of the agent.
Result<int> exec(const RuntimeCall& call, const Runtime& runtime, const Config& site) {
  if (const Result<> prepared = prepare_exec(call, runtime, site); !prepared)
    call.log("warning", "exec passes through: " + prepared.error().message);
  return runtime.become();
}

}  // namespace bindd::oci
