// The site's configuration, as plain data. bindd.json(5) describes each key.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "agent/api/json.h"
#include "agent/base/result.h"
#include "agent/model/cpu_set.h"
#include "agent/model/request.h"

namespace bindd {

inline constexpr std::string_view kSystemConfig = "/etc/bindd/bindd.json";

struct AdapterConfig {
  int max_requeues = 3;
  Milliseconds timeout = 10'000;
  std::string when_unreachable = "by_request";  // or "run", or "fail"
  bool allow_oversize = false;
};

struct VerifierConfig {
  std::string program;
  Milliseconds timeout = 2'000;
  std::string on_failure = "busy";  // or "accept", or "never"
};

struct Config {
  bool enabled = true;
  bool observe = false;
  bool implicit = true;
  std::string scheduler_cpu = "core";  // or "thread"
  Unit default_unit;
  std::string filter;
  CpuSet reserved_cpus;
  std::optional<CpuSet> efficiency_cpus;
  bool allow_users = false;
  PartialRequest defaults;
  PartialRequest overrides;
  std::map<std::string, PartialRequest, std::less<>> policies;
  std::optional<VerifierConfig> verifier;
  bool fence = false;
  AdapterConfig adapters;
};

// What an empty file gives: the values above, and the built-in policies.
Config default_config();

// Every error is kConfig. That the settings suit a given host is checked where that is known.
Result<Config> parse_config(std::string_view text);
// Without a path, the system's file, which may be absent.
Result<Config> load_config(const std::optional<std::string>& path);

// In the file's own form.
json::object to_json(const Config& config);

}  // namespace bindd
