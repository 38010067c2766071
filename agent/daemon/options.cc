#include "agent/daemon/options.h"

#include <gflags/gflags.h>

#include <algorithm>
#include <vector>

#include "agent/base/text.h"

DEFINE_string(socket, "/run/bindd/bindd.sock", "where it listens, unless systemd passes a socket");
DEFINE_string(state_dir, "/run/bindd",
              "its state; unless given, reservations go to /var/lib/bindd");
DEFINE_string(config, "/etc/bindd/bindd.json", "site configuration; the default may be absent");
DEFINE_bool(check_config, false, "validate the configuration against the host, and exit");
DEFINE_string(topology, "", "manage a described host: XML file, string, or synthetic:DESCRIPTION");
DEFINE_string(enforce, "auto", "auto, cgroup, affinity or none; with -topology, none by default");
DEFINE_string(cgroup_root, "", "the cgroup below which it makes its own");
DEFINE_bool(user, false, "be one user's agent, for the CPUs that it and its callers may use");
DEFINE_string(idle_exit, "", "exit after this many seconds with no job and no client");

namespace bindd {
namespace {

// Not those of gflags and glog themselves.
std::vector<gflags::CommandLineFlagInfo> own_flags() {
  std::vector<gflags::CommandLineFlagInfo> flags;
  gflags::GetAllFlags(&flags);
  std::erase_if(flags, [](const auto& flag) { return flag.filename != __FILE__; });
  return flags;
}

bool given(const char* name) { return !gflags::GetCommandLineFlagInfoOrDie(name).is_default; }

Result<gflags::CommandLineFlagInfo> find_flag(const std::string& name) {
  const std::vector<gflags::CommandLineFlagInfo> flags = own_flags();
  std::vector<std::string_view> names;
  for (const gflags::CommandLineFlagInfo& flag : flags) {
    if (flag.name == name) return flag;
    names.push_back(flag.name);
  }
  const std::string_view meant = nearest(name, names);
  return invalid(fmt::format("unknown flag {}; {} bindd -help", quote('-' + name),
                             meant.empty() ? "see" : fmt::format("did you mean -{}? See", meant)));
}

// gflags' own parser would exit with the wrong code, and take a flag for its neighbour's value.
Result<Options::Action> set_flags(std::span<char* const> arguments) {
  for (size_t i = 0; i < arguments.size(); ++i) {
    std::string_view word = trim(arguments[i]);
    if (!word.starts_with('-')) return invalid(quote(word) + " is not a flag; see bindd -help");
    word.remove_prefix(word.starts_with("--") ? 2 : 1);
    const size_t equals = word.find('=');
    std::string name(word.substr(0, equals));
    std::replace(name.begin(), name.end(), '-', '_');
    if (name == "h" || name == "help") return Options::Action::kHelp;
    if (name == "version") return Options::Action::kVersion;

    BINDD_ASSIGN(const gflags::CommandLineFlagInfo flag, find_flag(name));
    std::string value;
    if (equals != std::string_view::npos) {
      value = word.substr(equals + 1);
    } else if (flag.type == "bool") {
      value = "true";
    } else if (i + 1 < arguments.size() && arguments[i + 1][0] != '-') {
      value = trim(arguments[++i]);
    }
    if (value.empty())
      return invalid(fmt::format("-{}: a value is needed: {}", name, flag.description));
    if (gflags::SetCommandLineOption(name.c_str(), value.c_str()).empty()) {
      return invalid(fmt::format("-{}: {} is not true or false", name, quote(value)));
    }
  }
  return FLAGS_check_config ? Options::Action::kCheckConfig : Options::Action::kServe;
}

}  // namespace

Result<Options> parse_options(std::span<char* const> arguments) {
  Options options;
  BINDD_ASSIGN(options.action, set_flags(arguments));
  options.socket = FLAGS_socket;
  options.state_dir = FLAGS_state_dir;
  options.reservations_dir = given("state_dir") ? FLAGS_state_dir : "/var/lib/bindd";
  if (given("config")) options.config = FLAGS_config;
  options.topology = FLAGS_topology;
  options.cgroup_root = FLAGS_cgroup_root;
  options.user = FLAGS_user;

  std::string& enforce = options.enforce = to_lower(FLAGS_enforce);
  if (enforce != "auto" && enforce != "cgroup" && enforce != "affinity" && enforce != "none") {
    return invalid(
        fmt::format("-enforce: {} is not one of auto cgroup affinity none", quote(FLAGS_enforce)));
  }
  // A user's agent may run inside a scheduler's job, which a cgroup of its own would leave.
  if (!given("enforce") && options.user) enforce = "affinity";
  if (!given("enforce") && given("topology")) enforce = "none";
  if (given("idle_exit")) {
    BINDD_ASSIGN(options.idle_exit, parse_duration(FLAGS_idle_exit).context("-idle_exit"));
  } else if (options.user) {
    options.idle_exit = 10'000;
  }
  return options;
}

std::string usage() {
  std::string text =
      "Usage: bindd [FLAG]...\n"
      "The per-node CPU binding agent. It runs in the foreground and logs to standard error.\n\n";
  for (const gflags::CommandLineFlagInfo& flag : own_flags()) {
    const bool has_default = flag.type != "bool" && !flag.default_value.empty();
    text += fmt::format("  -{}{}\n      {}\n", flag.name,
                        has_default ? " (" + flag.default_value + ")" : "", flag.description);
  }
  return text +
         "\nExample, on a described host:\n"
         "  bindd -topology NSXCCCCXCCCC -socket /tmp/try/bindd.sock -state_dir /tmp/try\n";
}

}  // namespace bindd
