// PBS's hooks on this host against the adapter. PBS chooses CPUs if pbs_cgroups makes cpusets.
#include <algorithm>
#include <array>
#include <filesystem>

#include "agent/base/environment.h"
#include "agent/base/text.h"
#include "agent/enforce/hierarchy.h"
#include "agent/placement/fit.h"
#include "agent/tools/doctor/checks.h"
#include "agent/tools/doctor/command.h"
#include "agent/tools/doctor/key_values.h"

namespace bindd::cli {
namespace {

constexpr std::array kEvents = {"execjob_begin", "execjob_launch", "execjob_end"};

// A hook's attributes; those that have their default values are left out of the file.
std::optional<KeyValues> read_enabled_hook(const std::string& path) {
  const Result<std::string> text = read_settings_file(path);
  if (!text) return std::nullopt;
  KeyValues hook = KeyValues::from_lines(*text, '=');
  if (hook.has("enabled") && !hook.is_on("enabled")) return std::nullopt;
  return hook;
}

bool makes_cpusets(const std::string& configuration) {
  const Result<std::string> text = read_settings_file(configuration);
  if (!text) return false;
  const Result<json::object> settings = parse_json_object(*text, JsonDialect::kHandWritten);
  if (!settings) return false;
  boost::system::error_code absent;
  const json::value whole = *settings;
  const json::value* enabled = whole.find_pointer("/cgroup/cpuset/enabled", absent);
  return enabled != nullptr && *enabled == true;
}

bool is_classic_adapter(const std::string& script) {
  std::error_code absent;
  if (std::filesystem::canonical(script, absent).filename() == "pbs-classic") return true;
  const Result<std::string> text = read_settings_file(script);
  return text && text->find("pbs-classic") != std::string::npos;
}

void check_hook(const KeyValues& hook, const std::optional<KeyValues>& cgroups, Report& report) {
  for (const char* event : kEvents) {
    if (hook.mentions("event", event)) continue;
    report.fault(fmt::format("the bindd hook does not run at {}", event),
                 fmt::format("qmgr -c 'set hook bindd event += {}'", event));
  }
  if (cgroups && hook.number("order", 1) <= cgroups->number("order", 1)) {
    report.fault("the bindd hook runs before pbs_cgroups has chosen a job's CPUs, so both choose",
                 "qmgr -c 'set hook bindd order = 1000'");
  }
}

void check_classic(const std::string& mom, bool has_hook, bool pbs_chooses, Report& report) {
  if (has_hook) {
    report.fault("both the hook and the classic prologue would bind each job",
                 fmt::format("remove prologue and epilogue from {}", mom));
  } else if (pbs_chooses) {
    report.fault("the classic prologue lets the agent choose CPUs, but pbs_cgroups does too",
                 "turn off cpuset in the pbs_cgroups configuration, or use the bindd hook");
  } else if (!is_classic_adapter(mom + "/epilogue")) {
    report.fault("the classic prologue holds CPUs, but no epilogue releases them",
                 fmt::format("link pbs-classic to {}/epilogue", mom));
  }
}

// On the server. PBS's scheduler ignores a resource that its `resources` line does not name.
void check_steering(const std::string& home, Report& report) {
  if (!read_enabled_hook(home + "/server_priv/hooks/bindd_steer.HK")) return;
  const std::string path = home + "/sched_priv/sched_config";
  const Result<std::string> text = read_settings_file(path);
  if (!text) return;  // the scheduler runs elsewhere
  std::string listed;
  for (const std::string_view line : split(*text, '\n')) {
    listed += KeyValues::from_lines(line, ':').text("resources") + ",";
  }
  std::ranges::replace_if(listed, [](char c) { return c == ',' || c == '"'; }, ' ');
  const std::vector<std::string_view> names = words_of(listed);
  std::vector<std::string> missing;
  for (const FitMeasure measure : all_measures()) {
    std::string name = "bindd_free_" + to_lower(to_string(measure));
    if (std::ranges::find(names, name) == names.end()) missing.push_back(std::move(name));
  }
  if (std::ranges::find(names, "bindd_idle") == names.end()) missing.emplace_back("bindd_idle");
  if (missing.empty()) return;
  report.fault("the scheduler ignores requirements that the bindd_steer hook gives to jobs",
               fmt::format("add {} to 'resources:' in {}, and send pbs_sched SIGHUP",
                           join(missing, ", "), path));
}

// A host that is split into vnodes gives each its share.
void learn_count(const KeyValues& pbs, CheckContext& context) {
  const Result<std::string> vnodes = output_of({pbs.text("pbs_exec") + "/bin/pbsnodes", "-av"});
  if (!vnodes) return;
  int64_t cpus = 0;
  const std::string text = *vnodes + "\n\n";
  for (size_t start = 0, end = 0; (end = text.find("\n\n", start)) != text.npos; start = end + 2) {
    const KeyValues vnode = KeyValues::from_lines(text.substr(start, end - start), '=');
    if (split(vnode.text("resources_available.host"), '.').front() == context.options.host) {
      cpus += vnode.number("resources_available.ncpus", 0);
    }
  }
  if (cpus == 0) return;
  context.counts.push_back(
      {"PBS", cpus, cpus, fmt::format("resources_available.ncpus of {}", context.options.host)});
}

}  // namespace

void check_pbs(CheckContext& context, Report& report) {
  std::string path = context.options.pbs_conf.string();
  if (path.empty()) path = environment("PBS_CONF_FILE");
  if (path.empty()) {
    path = "/etc/pbs.conf";
    if (!exists(path)) return report.skip("there is no pbs.conf");
  }
  const Result<std::string> text = read_settings_file(path);
  if (!text) return report.fault(text.error().message, "name PBS's file with -pbs_conf");
  const KeyValues pbs = KeyValues::from_lines(*text, '=');
  check_steering(pbs.text("pbs_home"), report);
  const std::string mom =
      pbs.text(pbs.has("pbs_mom_home") ? "pbs_mom_home" : "pbs_home") + "/mom_priv";
  if (access(mom.c_str(), R_OK | X_OK) != 0) return report.skip(fmt::format("cannot read {}", mom));
  learn_count(pbs, context);

  const std::optional<KeyValues> hook = read_enabled_hook(mom + "/hooks/bindd.HK");
  std::optional<KeyValues> cgroups = read_enabled_hook(mom + "/hooks/pbs_cgroups.HK");
  if (!makes_cpusets(mom + "/hooks/pbs_cgroups.CF")) cgroups.reset();
  const bool has_classic = is_classic_adapter(mom + "/prologue");
  if (!hook && !has_classic) {
    return report.fault("PBS does not call the agent",
                        exists(mom + "/hooks/bindd.HK")
                            ? "qmgr -c 'set hook bindd enabled = true'"
                            : "feed bindd's pbs/setup.qmgr to qmgr on the PBS server");
  }
  if (hook) check_hook(*hook, cgroups, report);
  if (has_classic) check_classic(mom, hook.has_value(), cgroups.has_value(), report);
  report.ok(fmt::format("{} chooses CPUs, through the {}", cgroups ? "PBS" : "the agent",
                        hook ? "hook" : "classic prologue"));
}

}  // namespace bindd::cli
