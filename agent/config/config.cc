#include "agent/config/config.h"

#include <algorithm>

#include "agent/api/object_reader.h"
#include "agent/base/file.h"
#include "agent/base/text.h"
#include "agent/config/builtin_policies.h"

namespace bindd {
namespace {

// An object of request keys, or the one-word form.
Result<PartialRequest> read_request(const json::value& value, const std::string& name) {
  PartialRequest request;
  if (value.is_string()) {
    BINDD_TRY(request.set("binding", value.get_string()).context(name));
  } else if (value.is_object()) {
    ObjectReader in(value.get_object(), name + '.');
    request = in.request();
    BINDD_TRY(in.finish());
  } else {
    return invalid(name + ": an object of request keys is expected");
  }
  if (request.has(RequestKey::kParent)) {
    return invalid(name + ".parent: only a request itself can name its parent");
  }
  return request;
}

Result<> read_policies(const json::object& policies, Config& config) {
  for (const auto& entry : policies) {
    const std::string name = "policies." + printable(entry.key());
    PartialRequest selector;
    BINDD_TRY(selector.set("bpolicy", entry.key()).context(name));
    if (selector.empty()) return invalid("policies: a policy needs a name");
    const std::string key = selector->policy;
    if (entry.value().is_null()) {
      config.policies.erase(key);
      continue;
    }
    BINDD_ASSIGN(PartialRequest policy, read_request(entry.value(), name));
    if (policy.has(RequestKey::kPolicy)) {
      return invalid(name + ".bpolicy: a policy cannot name another");
    }
    config.policies[key] = std::move(policy);
  }
  return Done{};
}

Result<> check_policy_exists(const PartialRequest& request, const Config& config) {
  if (!request.has(RequestKey::kPolicy) || config.policies.contains(request->policy)) return Done{};
  return invalid(fmt::format("{} is not one of the policies", quote(request->policy)));
}

Milliseconds read_timeout(ObjectReader& in, Milliseconds otherwise) {
  const Milliseconds timeout = in.duration("timeout").value_or(otherwise);
  if (timeout <= 0) in.fail("timeout", "more than 0 seconds are needed");
  return timeout;
}

Result<AdapterConfig> read_adapters(const json::object& object) {
  AdapterConfig adapters;
  ObjectReader in(object, "adapters.");
  adapters.max_requeues =
      static_cast<int>(in.integer("max_requeues", 0, 1'000'000).value_or(adapters.max_requeues));
  adapters.timeout = read_timeout(in, adapters.timeout);
  adapters.when_unreachable = in.choice("when_unreachable", adapters.when_unreachable);
  adapters.when_unbound = in.choice("when_unbound", adapters.when_unbound);
  adapters.allow_oversize = in.flag("allow_oversize").value_or(adapters.allow_oversize);
  BINDD_TRY(in.finish());
  return adapters;
}

// The program's path, or an object that has it.
Result<VerifierConfig> read_verifier(const json::value& value) {
  json::object object;
  if (value.is_object()) {
    object = value.get_object();
  } else {
    object["program"] = value;
  }
  VerifierConfig verifier;
  ObjectReader in(object, "verifier.");
  verifier.program = trim(in.text("program").value_or(""));
  if (!verifier.program.starts_with('/')) in.fail("program", "an absolute path is needed");
  verifier.timeout = read_timeout(in, verifier.timeout);
  verifier.on_failure = in.choice("on_failure", verifier.on_failure);
  BINDD_TRY(in.finish());
  return verifier;
}

void read_plain_keys(ObjectReader& in, Config& config) {
  config.enabled = in.flag("enabled").value_or(config.enabled);
  config.observe = in.flag("observe").value_or(config.observe);
  config.implicit = in.flag("implicit").value_or(config.implicit);
  config.allow_users = in.flag("allow_users").value_or(config.allow_users);
  config.cores_per_gpu = static_cast<int>(in.integer("cores_per_gpu", 0, kMaxThreads).value_or(0));
  config.fence = in.flag("fence").value_or(config.fence);
  config.scheduler_cpu = in.choice("scheduler_cpu", config.scheduler_cpu);
  if (const auto unit = in.text("default_unit")) {
    config.default_unit = in.accept("default_unit", parse_unit(*unit)).value_or(Unit{});
  }
  config.filter = trim(in.text("filter").value_or(""));
  if (const std::string word = to_lower(config.filter);
      word == "first_core" || word == "first-core") {
    config.filter = "first_core";
  }
  config.reserved_cpus = in.cpus("reserved_cpus").value_or(CpuSet());
  config.efficiency_cpus = in.cpus("efficiency_cpus");
  if (config.fence && config.reserved_cpus.empty()) {
    in.fail("fence", "this needs reserved_cpus, to keep services on");
  }
}

Result<Config> read_config(std::string_view text) {
  Config config = default_config();
  if (trim(text).empty()) return config;
  BINDD_ASSIGN(const json::object object, parse_json_object(text, JsonDialect::kHandWritten));

  ObjectReader in(object, "");
  read_plain_keys(in, config);
  const json::value* defaults = in.value("defaults");
  const json::value* overrides = in.value("overrides");
  const json::object* policies = in.object("policies");
  const json::value* verifier = in.value("verifier");
  const json::object* adapters = in.object("adapters");
  BINDD_TRY(in.finish());

  if (policies) {
    BINDD_TRY(read_policies(*policies, config));
  }
  if (defaults) {
    BINDD_ASSIGN(config.defaults, read_request(*defaults, "defaults"));
    BINDD_TRY(check_policy_exists(config.defaults, config).context("defaults.bpolicy"));
  }
  if (overrides) {
    BINDD_ASSIGN(config.overrides, read_request(*overrides, "overrides"));
    BINDD_TRY(check_policy_exists(config.overrides, config).context("overrides.bpolicy"));
  }
  if (verifier) {
    BINDD_ASSIGN(config.verifier, read_verifier(*verifier));
  }
  if (adapters) {
    BINDD_ASSIGN(config.adapters, read_adapters(*adapters));
  }
  return config;
}

json::value seconds(Milliseconds duration) {
  if (duration % 1000 == 0) return duration / 1000;
  return static_cast<double>(duration) / 1000;
}

}  // namespace

Config default_config() {
  Config config;
  // The file is part of the program, and a test sees that all of it is read.
  if (const auto policies = parse_json_object(kBuiltinPolicies, JsonDialect::kHandWritten)) {
    (void)read_policies(*policies, config);
  }
  return config;
}

Result<Config> parse_config(std::string_view text) {
  Result<Config> config = read_config(text);
  if (!config) return Error{ErrorKind::kConfig, config.error().message};
  return config;
}

Result<Config> load_config(const std::optional<std::string>& path) {
  const std::string file = path.value_or(std::string(kSystemConfig));
  const Result<std::string> text = read_text_file(file);
  if (text) return parse_config(*text).context(printable(file));
  if (!path && text.error().kind == ErrorKind::kNotFound) return default_config();
  return Error{ErrorKind::kConfig, text.error().message};
}

json::object to_json(const Config& config) {
  json::object policies;
  for (const auto& [name, request] : config.policies) policies[name] = to_json(request);
  json::object object = {
      {"enabled", config.enabled},
      {"observe", config.observe},
      {"implicit", config.implicit},
      {"scheduler_cpu", to_string(config.scheduler_cpu)},
      {"default_unit", to_string(config.default_unit)},
      {"filter", config.filter},
      {"reserved_cpus", config.reserved_cpus.to_string()},
      {"efficiency_cpus", nullptr},
      {"allow_users", config.allow_users},
      {"cores_per_gpu", config.cores_per_gpu},
      {"defaults", to_json(config.defaults)},
      {"overrides", to_json(config.overrides)},
      {"policies", policies},
      {"verifier", nullptr},
      {"fence", config.fence},
  };
  if (config.efficiency_cpus) object["efficiency_cpus"] = config.efficiency_cpus->to_string();
  if (config.verifier) {
    object["verifier"] = {{"program", config.verifier->program},
                          {"timeout", seconds(config.verifier->timeout)},
                          {"on_failure", to_string(config.verifier->on_failure)}};
  }
  object["adapters"] = {{"max_requeues", config.adapters.max_requeues},
                        {"timeout", seconds(config.adapters.timeout)},
                        {"when_unreachable", to_string(config.adapters.when_unreachable)},
                        {"when_unbound", to_string(config.adapters.when_unbound)},
                        {"allow_oversize", config.adapters.allow_oversize}};
  return object;
}

}  // namespace bindd
