#include "agent/cli/flags.h"

#include <array>
#include <cstdlib>

#include "agent/base/text.h"

DEFINE_string(socket, "", "the agent's socket; else $BINDD_SOCKET, else the system's");
DEFINE_bool(user, false, "use your own agent, and start it if need be");
DEFINE_string(deadline, "10", "how long to wait for the agent (10)");
DEFINE_bool(json, false, "print one JSON object, for a refusal or an error too");

DEFINE_string(job, "", "the job's id");
DEFINE_string(source, "", "the scheduler whose id it is");
DEFINE_string(creator, "", "who made the binding, if the id alone is ambiguous");
DEFINE_int32(slot, 0, "only this slot, counted from 0");
DEFINE_int32(pid, 0, "a process");
DEFINE_string(cgroup, "", "a cgroup");
DEFINE_bool(wait, false, "queue while the host is busy");
DEFINE_string(timeout, "", "give up queueing after this long");
DEFINE_string(gpus, "", "the devices that -bnear auto stands for");
DEFINE_string(topology, "", "an hwloc XML file, a topology string or synthetic:DESCRIPTION");
DEFINE_string(config, "", "the site's configuration file");

namespace bindd::cli {
namespace {

constexpr int64_t kLargestUid = 0xfffffffe;

constexpr std::array<Flag, 6> kCommonFlags = {{
    {"socket", "PATH"},
    {"user"},
    {"deadline", "SECONDS"},
    {"json"},
    {"help", "", "show this help"},
    {"version", "", "show the version"},
}};

std::optional<gflags::CommandLineFlagInfo> given_flag(const char* flag) {
  gflags::CommandLineFlagInfo info = gflags::GetCommandLineFlagInfoOrDie(flag);
  if (info.is_default) return std::nullopt;
  return info;
}

Result<json::value> json_value_of(const gflags::CommandLineFlagInfo& flag) {
  const std::string& text = flag.current_value;
  if (flag.type == "bool") return json::value(text == "true");
  if (flag.type != "string") {
    BINDD_ASSIGN(const int64_t number, parse_integer(text, 0, INT64_MAX));
    return json::value(number);
  }
  if (!is_utf8(text)) return invalid(fmt::format("{} is not UTF-8", quote(text)));
  return json::value(text);
}

}  // namespace

std::span<const Flag> common_flags() { return kCommonFlags; }

std::vector<Flag> job_flags(std::initializer_list<Flag> others) {
  std::vector<Flag> flags = {
      {.name = "job", .value_name = "ID", .required = true},
      {"source", "NAME"},
      {"creator", "USER"},
  };
  flags.insert(flags.end(), others);
  return flags;
}

bool given(const char* flag) { return given_flag(flag).has_value(); }

std::optional<std::string> config_path() {
  if (given("config")) return FLAGS_config;
  const char* path = std::getenv("BINDD_CONFIG");
  return path != nullptr && *path != '\0' ? std::optional<std::string>(path) : std::nullopt;
}

std::optional<int> chosen_slot() {
  return given("slot") ? std::optional(FLAGS_slot) : std::nullopt;
}

Result<std::optional<Milliseconds>> duration_flag(const char* flag) {
  const auto info = given_flag(flag);
  if (!info) return std::optional<Milliseconds>();
  BINDD_ASSIGN(const auto duration,
               parse_duration(info->current_value).context(fmt::format("-{}", flag)));
  return std::optional(duration);
}

Result<> copy_flags(std::initializer_list<const char*> flags, json::object& parameters) {
  for (const char* flag : flags) {
    if (const auto info = given_flag(flag)) {
      BINDD_ASSIGN(parameters[flag], json_value_of(*info).context(fmt::format("-{}", flag)));
    }
  }
  return Done{};
}

Result<> copy_duration_flags(std::initializer_list<const char*> flags, json::object& parameters) {
  for (const char* flag : flags) {
    BINDD_ASSIGN(const auto duration, duration_flag(flag));
    if (duration) parameters[flag] = static_cast<double>(*duration) / 1000;
  }
  return Done{};
}

Result<> copy_user_flag(const char* flag, json::object& parameters) {
  if (const auto info = given_flag(flag)) {
    BINDD_ASSIGN(parameters[flag],
                 parse_user(info->current_value).context(fmt::format("-{}", flag)));
  }
  return Done{};
}

Result<json::object> job_parameters(std::initializer_list<const char*> others) {
  if (given("job")) BINDD_TRY(check_job_id(FLAGS_job).context("-job"));
  json::object parameters;
  BINDD_TRY(copy_flags({"job", "source"}, parameters));
  BINDD_TRY(copy_user_flag("creator", parameters));
  BINDD_TRY(copy_flags(others, parameters));
  return parameters;
}

Result<json::object> request_parameters(const PartialRequest& request,
                                        std::initializer_list<const char*> others) {
  BINDD_TRY(request.checked());
  BINDD_ASSIGN(json::object parameters, job_parameters(others));
  for (auto& field : to_json(request)) parameters[field.key()] = std::move(field.value());
  return parameters;
}

Result<json::object> acquire_parameters(const PartialRequest& request,
                                        std::initializer_list<const char*> others) {
  if (given("timeout") && !FLAGS_wait) {
    return invalid(
        "-timeout limits -wait, which is missing; -deadline limits the wait for the agent");
  }
  BINDD_ASSIGN(json::object parameters, request_parameters(request, others));
  BINDD_TRY(copy_flags({"wait", "gpus"}, parameters));
  BINDD_TRY(copy_duration_flags({"timeout"}, parameters));
  return parameters;
}

Result<int64_t> parse_user(std::string_view text) {
  const std::string name(trim(text));
  const bool numeric = name.find_first_not_of("+-0123456789") == std::string::npos;
  return numeric ? parse_integer(name, 0, kLargestUid) : look_up_user(name);
}

}  // namespace bindd::cli
