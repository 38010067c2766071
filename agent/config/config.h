// The site's configuration, as plain data. bindd.json(5) describes each key.
#pragma once

#include <array>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "agent/api/json.h"
#include "agent/api/messages.h"
#include "agent/base/result.h"
#include "agent/model/cpu_set.h"
#include "agent/model/request.h"

namespace bindd {

inline constexpr std::string_view kSystemConfig = "/etc/bindd/bindd.json";

enum class WhenUnreachable { kByRequest, kRun, kFail };
enum class WhenUnbound { kRun, kRequeue };
enum class OnFailure { kAccept, kBusy, kNever };

constexpr auto names_of(WhenUnreachable) {
  return std::to_array<std::string_view>({"by_request", "run", "fail"});
}
constexpr auto names_of(WhenUnbound) { return std::to_array<std::string_view>({"run", "requeue"}); }
constexpr auto names_of(OnFailure) {
  return std::to_array<std::string_view>({"accept", "busy", "never"});
}

struct AdapterConfig {
  int max_requeues = 3;
  Milliseconds timeout = 10'000;
  WhenUnreachable when_unreachable = WhenUnreachable::kByRequest;
  WhenUnbound when_unbound = WhenUnbound::kRun;
  bool allow_oversize = false;
};

struct VerifierConfig {
  std::string program;
  Milliseconds timeout = 2'000;
  OnFailure on_failure = OnFailure::kBusy;
};

// For bindd's plugins in Slurm's controller.
struct SlurmConfig {
  std::optional<std::vector<std::string>> partitions;  // If unset, all partitions count.
  Milliseconds unsplit_wait = 0;
};

// For bindd-oci.
struct ContainerConfig {
  std::string runtime;  // empty: runc, else crun
  bool bind_cpus = false;
};

// What one user may hold at once.
struct UserLimits {
  std::optional<int64_t> cores;
  std::optional<int64_t> gpus;
  std::optional<int64_t> memory;  // in bytes

  bool any() const { return cores || gpus || memory; }
};

struct Config {
  bool enabled = true;
  bool observe = false;
  bool implicit = true;
  CpuUnit scheduler_cpu = CpuUnit::kCore;
  Unit default_unit;
  std::string filter;
  CpuSet reserved_cpus;
  std::string reserved_gpus;  // device names, as for -bnear
  std::optional<CpuSet> efficiency_cpus;
  bool allow_users = false;
  bool allow_shields = false;
  UserLimits user_limits;
  int cores_per_gpu = 0;
  bool gpu_fence = false;
  PartialRequest defaults;
  PartialRequest overrides;
  std::map<std::string, PartialRequest, std::less<>> policies;
  std::optional<VerifierConfig> verifier;
  bool fence = false;
  AdapterConfig adapters;
  SlurmConfig slurm;
  ContainerConfig containers;
};

// False where the agent is disabled or only observes.
inline bool binds_jobs(const Config& config) { return config.enabled && !config.observe; }

// The configuration of an empty file: the values above, and the built-in policies.
Config default_config();

// Every error is kConfig. check_config() later checks that the settings suit the host.
Result<Config> parse_config(std::string_view text);
// Without a path, this reads the system's file, which may be absent.
Result<Config> load_config(const std::optional<std::string>& path);

// The result has the form of the configuration file.
json::object to_json(const Config& config);

}  // namespace bindd
