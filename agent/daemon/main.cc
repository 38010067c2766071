// bindd's command line.
#include <gflags/gflags.h>

#include <cstdio>
#include <cstdlib>
#include <vector>

#include "agent/base/text.h"
#include "agent/daemon/daemon.h"
#include "build_config.h"

DEFINE_string(socket, "/run/bindd/bindd.sock",
              "where the agent listens, unless systemd passes a socket");
DEFINE_string(
    state_dir, "/run/bindd",
    "the directory of the agent's state; without this flag, reservations go to /var/lib/bindd");
DEFINE_string(config, "/etc/bindd/bindd.json",
              "the site's configuration; the default file may be absent");
DEFINE_bool(check_config, false, "validate the configuration against the host, and exit");
DEFINE_string(topology, "", "manage a described host: XML file, string, or synthetic:DESCRIPTION");
DEFINE_string(enforce, "auto", "auto, cgroup, affinity or none; with -topology, none by default");
DEFINE_string(cgroup_root, "", "the cgroup below which the agent makes the jobs' cgroups");
DEFINE_bool(user, false, "be one user's agent, for the CPUs that it and its callers may use");
DEFINE_string(beside, "", "grant nothing that the agent at this socket holds");
DEFINE_string(idle_exit, "", "exit after this many seconds with no job and no client");
DEFINE_bool(h, false, "the same as -help");
DECLARE_bool(help);
DECLARE_bool(version);

// gflags exports the function by which it exits after an error, but declares it only privately.
namespace GFLAGS_NAMESPACE {
extern void (*gflags_exitfunc)(int);
}

namespace bindd {
namespace {

std::vector<gflags::CommandLineFlagInfo> all_flags() {
  std::vector<gflags::CommandLineFlagInfo> flags;
  gflags::GetAllFlags(&flags);
  return flags;
}

// gflags and glog have flags too.
bool is_own(const gflags::CommandLineFlagInfo& flag) { return flag.filename == __FILE__; }

bool given(const char* name) { return !gflags::GetCommandLineFlagInfoOrDie(name).is_default; }

Result<> clean_flags() {
  for (const gflags::CommandLineFlagInfo& flag : all_flags()) {
    if (flag.is_default) continue;
    if (!is_own(flag)) return invalid(fmt::format("unknown flag -{}; see bindd -help", flag.name));
    const std::string value(trim(flag.current_value));
    // gflags takes the next flag for a value that is missing.
    if (value.empty() || value.starts_with('-'))
      return invalid(fmt::format("-{}: a value is needed: {}", flag.name, flag.description));
    gflags::SetCommandLineOption(flag.name.c_str(), value.c_str());
  }
  return Done{};
}

Result<Options> read_options() {
  Options options;
  options.socket = FLAGS_socket;
  options.state_dir = FLAGS_state_dir;
  options.reservations_dir = given("state_dir") ? FLAGS_state_dir : "/var/lib/bindd";
  if (given("config")) options.config = FLAGS_config;
  options.topology = FLAGS_topology;
  options.cgroup_root = FLAGS_cgroup_root;
  options.user = FLAGS_user;
  options.beside = FLAGS_beside;
  if (options.beside == options.socket) return invalid("-beside: this is the agent's own socket");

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
  for (const gflags::CommandLineFlagInfo& flag : all_flags()) {
    if (!is_own(flag)) continue;
    const bool has_default = flag.type != "bool" && !flag.default_value.empty();
    text += fmt::format("  -{}{}\n      {}\n", flag.name,
                        has_default ? " (" + flag.default_value + ")" : "", flag.description);
  }
  return text +
         "\nExample, on a described host:\n"
         "  bindd -topology NSXCCCCXCCCC -socket /tmp/try/bindd.sock -state_dir /tmp/try\n";
}

Result<> run(int argc, char** argv) {
  // For a flag that it cannot read, gflags prints the error and exits.
  GFLAGS_NAMESPACE::gflags_exitfunc = [](int) { std::exit(static_cast<int>(ErrorKind::kInvalid)); };
  gflags::ParseCommandLineNonHelpFlags(&argc, &argv, /*remove_flags=*/true);
  if (const bool helps = FLAGS_h || FLAGS_help; helps || FLAGS_version) {
    std::fputs(helps ? usage().c_str() : "bindd " BINDD_VERSION "\n", stdout);
    return Done{};
  }
  BINDD_TRY(clean_flags());
  if (argc > 1) return invalid(quote(argv[1]) + " is not a flag; see bindd -help");
  BINDD_ASSIGN(const Options options, read_options());
  if (!FLAGS_check_config) return serve(options);

  BINDD_ASSIGN(const auto warnings, check_configuration(options));
  for (const std::string& warning : warnings) {
    std::fprintf(stderr, "bindd: warning: %s\n", printable(warning).c_str());
  }
  std::puts("The configuration is valid for this host.");
  return Done{};
}

}  // namespace
}  // namespace bindd

int main(int argc, char** argv) {
  const bindd::Result<> done = bindd::run(argc, argv);
  if (done) return 0;
  std::fprintf(stderr, "bindd: %s\n", bindd::printable(done.error().message).c_str());
  return done.error().exit_code();
}
