// Slurm's configuration against the adapter. ConstrainCores decides who chooses a job's CPUs.
#include <algorithm>
#include <cstdlib>

#include "agent/base/text.h"
#include "agent/enforce/hierarchy.h"
#include "agent/tools/doctor/checks.h"
#include "agent/tools/doctor/settings.h"

namespace bindd::cli {
namespace {

constexpr std::string_view kPlugin = "spank_bindd.so";

struct Slurm {
  Settings general;
  Settings cgroup;
  std::optional<Settings> node;  // this host's line
  std::vector<Settings> partitions;
  std::string plugstack;

  bool chooses() const {
    return general.mentions("taskplugin", "cgroup") && cgroup.is_on("constraincores");
  }
};

std::string find_slurm_conf() {
  if (const char* path = std::getenv("SLURM_CONF"); path != nullptr && *path != '\0') return path;
  for (const char* directory : {"/etc/slurm", "/run/slurm/conf", "/usr/local/etc"}) {
    if (std::string path = fmt::format("{}/slurm.conf", directory); exists(path)) return path;
  }
  return "";
}

Result<Slurm> read_slurm(const std::string& path, const std::string& host) {
  BINDD_ASSIGN(const std::vector<std::string> lines, read_slurm_lines(path));
  Slurm slurm;
  Settings node_defaults;
  for (const std::string& line : lines) {
    const Settings settings = Settings::from_words(line);
    if (to_lower(settings.text("nodename")) == "default") {
      node_defaults.merge(settings);
    } else if (settings.has("nodename")) {
      if (!hostlist_has(settings.text("nodename"), host) &&
          !hostlist_has(settings.text("nodehostname"), host)) {
        continue;
      }
      slurm.node = node_defaults;
      slurm.node->merge(settings);
    } else if (settings.has("partitionname")) {
      slurm.partitions.push_back(settings);
    } else {
      slurm.general.merge(settings);
    }
  }
  const std::string directory = path.substr(0, path.rfind('/') + 1);
  if (const auto cgroup = read_slurm_lines(directory + "cgroup.conf")) {
    for (const std::string& line : *cgroup) slurm.cgroup.merge(Settings::from_words(line));
  }
  slurm.plugstack = slurm.general.has("plugstackconfig") ? slurm.general.text("plugstackconfig")
                                                         : directory + "plugstack.conf";
  return slurm;
}

// The plugin's path as plugstack.conf gives it; empty if it is not there.
std::string find_plugin(const Slurm& slurm) {
  const Result<std::vector<std::string>> lines = read_slurm_lines(slurm.plugstack);
  if (!lines) return "";
  for (const std::string& line : *lines) {
    const std::vector<std::string_view> words = words_of(line);
    if (words.size() > 1 && words[1].ends_with(kPlugin)) return std::string(words[1]);
  }
  return "";
}

void check_plugin(const Slurm& slurm, const std::string& plugin, Report& report) {
  if (plugin.starts_with('/') && !exists(plugin)) {
    report.fault(fmt::format("{} names {}, which does not exist", slurm.plugstack, plugin),
                 "install bindd's Slurm plugin, or correct the path");
  }
  if (!slurm.general.mentions("prologflags", "contain") &&
      !slurm.general.mentions("prologflags", "x11")) {
    report.fault("a job has no cgroup on this host until its first step",
                 "add Contain to PrologFlags in slurm.conf");
  }
}

void check_scripts(const Slurm& slurm, bool has_plugin, Report& report) {
  if (has_plugin) {
    report.fault("both the plugin and slurm-prolog would bind each job",
                 "take bindd's Prolog, TaskProlog and Epilog out of slurm.conf");
  } else if (slurm.chooses()) {
    report.fault("slurm-prolog lets the agent choose CPUs, but with ConstrainCores Slurm does too",
                 "set ConstrainCores=no in cgroup.conf, or use the plugin");
  } else if (!slurm.general.mentions("epilog", "slurm-epilog") ||
             !slurm.general.mentions("taskprolog", "slurm-task-prolog")) {
    report.fault("slurm-prolog holds CPUs, but nothing binds or releases them",
                 "set TaskProlog to slurm-task-prolog and Epilog to slurm-epilog in slurm.conf");
  }
}

void check_agent_may_choose(const Slurm& slurm, Report& report) {
  constexpr std::string_view kOtherMode =
      ", or let Slurm choose, with TaskPlugin=task/cgroup and ConstrainCores=yes";
  if (slurm.general.mentions("taskplugin", "affinity")) {
    report.fault("the agent chooses CPUs, but task/affinity binds tasks to Slurm's choice",
                 fmt::format("take task/affinity out of TaskPlugin{}", kOtherMode));
  }
  const auto shares_cpus = [](const Settings& settings) {
    return settings.mentions("preemptmode", "gang") ||
           settings.mentions("preemptmode", "suspend") ||
           settings.mentions("oversubscribe", "force") || settings.mentions("oversubscribe", "yes");
  };
  if (shares_cpus(slurm.general) ||
      std::any_of(slurm.partitions.begin(), slurm.partitions.end(), shares_cpus)) {
    report.fault(
        "the agent chooses CPUs and never shares them, but Slurm counts on sharing",
        fmt::format("do without OverSubscribe and PreemptMode=GANG or SUSPEND{}", kOtherMode));
  }
}

SchedulerCount count_of(const Settings& node, const std::string& host) {
  const int64_t per_core = std::max<int64_t>(node.number("threadspercore", 1), 1);
  const int64_t sockets =
      node.number("sockets", node.number("boards", 1) * node.number("socketsperboard", 1));
  const int64_t laid_out = sockets * node.number("corespersocket", 1);
  const int64_t cpus = node.number("cpus", node.number("procs", laid_out * per_core));
  // CPUs may be given as the number of cores or of threads.
  int64_t cores = cpus == laid_out ? cpus : cpus / per_core;
  if (const Result<CpuSet> special = CpuSet::parse(node.text("cpuspeclist"))) {
    cores -= (special->size() + per_core - 1) / per_core;
  }
  cores -= node.number("corespeccount", 0);
  return {
      "Slurm", cores * per_core, cores,
      fmt::format(
          "the NodeName line of {} (as `slurmd -C` prints it, less CoreSpecCount or CpuSpecList)",
          host)};
}

}  // namespace

void check_slurm(CheckContext& context, Report& report) {
  const std::string path =
      context.options.slurm_conf.empty() ? find_slurm_conf() : context.options.slurm_conf.string();
  if (path.empty()) return report.skip("there is no slurm.conf");
  const Result<Slurm> slurm = read_slurm(path, context.options.host);
  if (!slurm) return report.fault(slurm.error().message, "name Slurm's file with -slurm_conf");
  if (slurm->node) context.counts.push_back(count_of(*slurm->node, context.options.host));

  const std::string plugin = find_plugin(*slurm);
  const bool has_scripts = slurm->general.mentions("prolog", "slurm-prolog");
  if (plugin.empty() && !has_scripts) {
    return report.fault("Slurm does not call the agent",
                        fmt::format("add `required /PATH/{}` to {}", kPlugin, slurm->plugstack));
  }
  if (!plugin.empty()) check_plugin(*slurm, plugin, report);
  if (has_scripts) check_scripts(*slurm, !plugin.empty(), report);
  if (slurm->general.has("proctracktype") && !slurm->general.mentions("proctracktype", "cgroup")) {
    report.fault("Slurm does not keep a job's processes in a cgroup",
                 "set ProctrackType=proctrack/cgroup in slurm.conf");
  }
  if (!slurm->chooses()) check_agent_may_choose(*slurm, report);
  report.ok(fmt::format("{} chooses CPUs, through the {}", slurm->chooses() ? "Slurm" : "the agent",
                        has_scripts ? "prolog scripts" : "plugin"));
}

}  // namespace bindd::cli
