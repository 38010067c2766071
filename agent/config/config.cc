#include "agent/config/config.h"

#include "agent/api/decode.h"
#include "agent/api/encode.h"
#include "agent/base/file.h"
#include "agent/base/text.h"
#include "agent/config/builtin_policies.h"

namespace bindd {

static Result<> decode_value(const json::value& value, const Field& /*field*/, Unit& unit) {
  BINDD_ASSIGN(const std::string text, plain_text(value));
  BINDD_ASSIGN(unit, parse_unit(text));
  return Done{};
}

namespace {

// The keys that have a plain value, each once for reading and for writing.
void top_keys(auto& config, const auto& key) {
  key(Field{"enabled"}, config.enabled);
  key(Field{"observe"}, config.observe);
  key(Field{"implicit"}, config.implicit);
  key(Field{"scheduler_cpu"}, config.scheduler_cpu);
  key(Field{"default_unit"}, config.default_unit);
  key(Field{"filter"}, config.filter);
  key(Field{"reserved_cpus"}, config.reserved_cpus);
  key(Field{"reserved_gpus"}, config.reserved_gpus);
  key(Field{"gpu_fence"}, config.gpu_fence);
  key(Field{"efficiency_cpus"}, config.efficiency_cpus);
  key(Field{"allow_users"}, config.allow_users);
  key(Field{"allow_shields"}, config.allow_shields);
  key(Field{"cores_per_gpu"}.within(0, kMaxThreads), config.cores_per_gpu);
  key(Field{"fence"}, config.fence);
}

void adapter_keys(auto& adapters, const auto& key) {
  key(Field{"max_requeues"}.within(0, 1'000'000), adapters.max_requeues);
  key(duration_field("timeout", ""), adapters.timeout);
  key(Field{"when_unreachable"}, adapters.when_unreachable);
  key(Field{"when_unbound"}, adapters.when_unbound);
  key(Field{"allow_oversize"}, adapters.allow_oversize);
}

void container_keys(auto& containers, const auto& key) {
  key(Field{"runtime"}, containers.runtime);
  key(Field{"bind_cpus"}, containers.bind_cpus);
}

void verifier_keys(auto& verifier, const auto& key) {
  key(Field{"program"}, verifier.program);
  key(duration_field("timeout", ""), verifier.timeout);
  key(Field{"on_failure"}, verifier.on_failure);
}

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
      return invalid(name + ".bpolicy: a policy cannot name another policy");
    }
    config.policies[key] = std::move(policy);
  }
  return Done{};
}

Result<> check_policy_exists(const PartialRequest& request, const Config& config) {
  if (!request.has(RequestKey::kPolicy) || config.policies.contains(request->policy)) return Done{};
  return invalid(fmt::format("{} is not one of the policies", quote(request->policy)));
}

Result<> read_adapters(const json::object& object, AdapterConfig& adapters) {
  ObjectReader in(object, "adapters.");
  adapter_keys(adapters, Decoder{in});
  if (adapters.timeout <= 0) in.fail("timeout", "more than 0 seconds are needed");
  return in.finish();
}

Result<> read_containers(const json::object& object, ContainerConfig& containers) {
  ObjectReader in(object, "containers.");
  container_keys(containers, Decoder{in});
  containers.runtime = std::string(trim(containers.runtime));
  if (containers.runtime.find('/') != std::string::npos && !containers.runtime.starts_with('/'))
    in.fail("runtime", "a program's name or an absolute path is needed");
  return in.finish();
}

void limit_keys(auto& limits, const auto& key) {
  key(Field{"cores"}.within(0, kMaxThreads), limits.cores);
  key(Field{"gpus"}.within(0, kMaxThreads), limits.gpus);
}

Result<> read_user_limits(const json::object& object, UserLimits& limits) {
  ObjectReader in(object, "user_limits.");
  limit_keys(limits, Decoder{in});
  if (const std::optional<std::string> size = in.text("mem"))
    limits.memory = in.accept("mem", parse_size(*size));
  return in.finish();
}

constexpr Field kUnsplitWait = duration_field("unsplit_wait", "");

Result<> read_slurm(const json::object& object, SlurmConfig& slurm) {
  ObjectReader in(object, "slurm.");
  if (const json::value* list = in.value("partitions")) {
    const std::string names = in.accept("partitions", plain_text(*list)).value_or("");
    slurm.partitions.emplace();
    for (const std::string_view name : split(names, ',')) {
      if (!trim(name).empty()) slurm.partitions->emplace_back(trim(name));
    }
  }
  Decoder{in}(kUnsplitWait, slurm.unsplit_wait);
  return in.finish();
}

// The program's path, or an object that has it.
Result<> read_verifier(const json::value& value, VerifierConfig& verifier) {
  const json::object object =
      value.is_object() ? value.get_object() : json::object{{"program", value}};
  ObjectReader in(object, "verifier.");
  verifier_keys(verifier, Decoder{in});
  verifier.program = std::string(trim(verifier.program));
  if (!verifier.program.starts_with('/')) in.fail("program", "an absolute path is needed");
  if (verifier.timeout <= 0) in.fail("timeout", "more than 0 seconds are needed");
  return in.finish();
}

void read_plain_keys(ObjectReader& in, Config& config) {
  top_keys(config, Decoder{in});
  config.filter = std::string(trim(config.filter));
  if (const std::string word = to_lower(config.filter);
      word == "first_core" || word == "first-core") {
    config.filter = "first_core";
  }
  if (config.fence && config.reserved_cpus.empty()) {
    in.fail("fence", "the fence needs reserved_cpus, the CPUs on which it keeps services");
  }
}

Result<Config> read_config(std::string_view text) {
  Config config = default_config();
  // An editor or a full disk can leave a file empty, and the defaults would unreserve every CPU.
  if (trim(text).empty()) return invalid("the file is empty; write {} to have the defaults");
  BINDD_ASSIGN(const json::object object, parse_json_object(text, JsonDialect::kHandWritten));

  ObjectReader in(object, "");
  read_plain_keys(in, config);
  const json::value* defaults = in.value("defaults");
  const json::value* overrides = in.value("overrides");
  const json::object* policies = in.object("policies");
  const json::value* verifier = in.value("verifier");
  const json::object* adapters = in.object("adapters");
  const json::object* user_limits = in.object("user_limits");
  const json::object* slurm = in.object("slurm");
  const json::object* containers = in.object("containers");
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
    BINDD_TRY(read_verifier(*verifier, config.verifier.emplace()));
  }
  if (adapters) {
    BINDD_TRY(read_adapters(*adapters, config.adapters));
  }
  if (user_limits) {
    BINDD_TRY(read_user_limits(*user_limits, config.user_limits));
  }
  if (slurm) {
    BINDD_TRY(read_slurm(*slurm, config.slurm));
  }
  if (containers) {
    BINDD_TRY(read_containers(*containers, config.containers));
  }
  return config;
}

struct KeyWriter {
  json::object& out;

  template <typename T>
  void operator()(const Field& field, const T& member) const {
    json::value& value = out[field.name];
    if constexpr (requires { member.has_value(); }) {
      if (member) (*this)(field, *member);
    } else if constexpr (requires { member.to_string(); }) {
      value = member.to_string();
    } else if constexpr (NamedEnum<T> || std::same_as<T, Unit>) {
      value = std::string(to_string(member));
    } else if constexpr (std::same_as<T, Milliseconds>) {
      value = field.is_in_seconds() ? member / 1000 : member;
      if (field.is_in_seconds() && member % 1000 != 0) value = static_cast<double>(member) / 1000;
    } else {
      value = member;
    }
  }
};

json::object request_json(const PartialRequest& request) {
  return *parse_json_object(encode(RequestObject{request}));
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
  const Result<std::string> text = read_settings_file(file);
  if (text) return parse_config(decode_text(*text)).context(printable(file));
  if (!path && text.error().kind == ErrorKind::kNotFound) return default_config();
  return Error{ErrorKind::kConfig, text.error().message};
}

json::object to_json(const Config& config) {
  json::object object;
  top_keys(config, KeyWriter{object});
  object["defaults"] = request_json(config.defaults);
  object["overrides"] = request_json(config.overrides);
  json::object& policies = object["policies"].emplace_object();
  for (const auto& [name, request] : config.policies) policies[name] = request_json(request);
  json::value& verifier = object["verifier"];
  if (config.verifier) verifier_keys(*config.verifier, KeyWriter{verifier.emplace_object()});
  adapter_keys(config.adapters, KeyWriter{object["adapters"].emplace_object()});
  container_keys(config.containers, KeyWriter{object["containers"].emplace_object()});
  json::object& limits = object["user_limits"].emplace_object();
  limit_keys(config.user_limits, KeyWriter{limits});
  json::value& memory = limits["mem"];
  if (config.user_limits.memory) memory = format_size(*config.user_limits.memory);
  json::object& slurm = object["slurm"].emplace_object();
  json::value& partitions = slurm["partitions"];
  if (const auto& names = config.slurm.partitions) {
    partitions = json::array(names->begin(), names->end());
  }
  KeyWriter{slurm}(kUnsplitWait, config.slurm.unsplit_wait);
  return object;
}

}  // namespace bindd
