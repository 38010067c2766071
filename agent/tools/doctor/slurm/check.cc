// Slurm's configuration against what the adapter needs. Every fix adds to what the site has.
#include <algorithm>

#include "agent/base/file.h"
#include "agent/base/text.h"
#include "agent/enforce/hierarchy.h"
#include "agent/tools/doctor/checks.h"
#include "agent/tools/doctor/command.h"
#include "agent/tools/doctor/slurm/controller.h"
#include "agent/tools/doctor/slurm/numbering.h"
#include "build_config.h"
#include "cgroup/systemd.h"

namespace bindd::cli {
namespace {

constexpr const char* kTimer = "bindd-slurm-reconcile.timer";

class SlurmCheck {
 public:
  SlurmCheck(SlurmSetup slurm, CheckContext& context, Report& report)
      : slurm_(std::move(slurm)), context_(context), report_(report) {}

  void run() {
    const bool has_scripts = calls("Prolog", "slurm-prolog");
    const bool has_plugin = check_plugstack(has_scripts);
    if (has_scripts) {
      check_scripts(has_plugin);
    } else {
      check_containment();
    }
    if (!slurm_.value("ProctrackType").empty() && !slurm_.lists("ProctrackType", "cgroup")) {
      change("Slurm does not keep a job's processes in a cgroup", "in slurm.conf set",
             "ProctrackType", slurm_.set("ProctrackType", "proctrack/cgroup"));
    }
    if (!slurm_chooses()) check_agent_may_choose();
    if (slurm_.node()) check_node();
    const bool selects = check_controller(slurm_, context_.config, report_);
    if (selects && !slurm_chooses()) {
      report_.warn("the agent chooses a job's CPUs anew, and so ignores the select plugin's choice",
                   "add task/cgroup to TaskPlugin, and set ConstrainCores=yes in cgroup.conf");
    }
    report_.ok(fmt::format("{} chooses CPUs, through the {}",
                           !slurm_chooses() ? "the agent"
                           : selects        ? "Slurm, with bindd's select plugin,"
                                            : "Slurm",
                           has_scripts ? "prolog scripts" : "plugin"));
  }

 private:
  bool slurm_chooses() const {
    return slurm_.lists("TaskPlugin", "affinity") ||
           (slurm_.lists("TaskPlugin", "cgroup") && slurm_.constrains_cores());
  }

  // Whether a setting runs one of bindd's scripts, itself or from a script of the site's.
  bool calls(std::string_view key, std::string_view script) const {
    for (const std::string& pattern : slurm_.values(key)) {
      const std::vector<std::string> files = matching_files(pattern);
      if (files.empty() && name_of(pattern) == script) return true;
      for (const std::string& file : files) {
        const Result<std::string> text = read_file(file);
        const bool is_named = name_of(file) == script;
        const auto has = [&](std::string_view word) { return text->find(word) != text->npos; };
        if (is_named && (!text || has("bindctl"))) return true;
        if (text && has(fmt::format("bindd/{}", script))) return true;
      }
    }
    return false;
  }

  // A fault that changing `key` mends. The fix ends with the setting as it should be.
  void change(std::string_view detail, std::string_view how, std::string_view key, Edits changes) {
    if (changes.empty()) {
      return report_.fault(detail, "slurm.conf is right already: restart slurmctld and slurmd");
    }
    const std::string_view where = slurm_.is_configless() ? "on the controller, " : "";
    report_.fault(detail, fmt::format("{}{} {}={}", where, how, key, slurm_.written(key)),
                  std::move(changes));
  }

  // Gives whether the plugin is in use.
  bool check_plugstack(bool has_scripts) {
    const std::string named = slurm_.value("PlugStackConfig");
    const std::optional<std::string> path =
        named.starts_with('/') ? named : slurm_.path_of(named.empty() ? "plugstack.conf" : named);
    if (!path) {
      report_.skip("this host has no copy of plugstack.conf, so the plugin is unchecked");
      return false;
    }
    const Result<std::optional<std::string>> plugin = find_in_plugstack(*path);
    if (!plugin) {
      report_.fault(plugin.error().message, "correct the file, or run the doctor as root");
    } else if (*plugin) {
      check_plugin(*path, **plugin);
    } else if (!has_scripts) {
      const std::string line = fmt::format("required {}/{}", BINDD_PLUGINDIR, kSpankPlugin);
      report_.fault("Slurm does not call the agent",
                    fmt::format("on compute and login nodes, add `{}` to {}", line, *path),
                    {{.file = *path, .new_text = line}});
    }
    return plugin && *plugin;
  }

  void check_plugin(const std::string& plugstack, std::string file) {
    if (!file.starts_with('/')) {
      const std::string directories = slurm_.value("PluginDir");
      if (directories.empty()) {
        return report_.skip(fmt::format("{} is unchecked: Slurm does not say its PluginDir", file));
      }
      for (const std::string_view directory : split(directories, ':')) {
        std::string found = fmt::format("{}/{}", directory, file);
        if (!file.starts_with('/') && exists(found)) file = std::move(found);
      }
    }
    if (!file.starts_with('/') || !exists(file)) {
      return report_.fault(fmt::format("{} names {}, which does not exist", plugstack, file),
                           "install bindd's Slurm plugin, or correct the path");
    }
    const Result<SlurmRelease> built = release_of_plugin(file);
    const std::optional<SlurmRelease> installed = slurm_.release();
    if (!built) {
      report_.fault(built.error().message, "install bindd's Slurm plugin again");
    } else if (!installed) {
      report_.skip(
          fmt::format("the plugin is for Slurm {}, and neither scontrol nor slurmd says which "
                      "release this host has",
                      built->to_string()));
    } else if (*built != *installed) {
      report_.fault(
          fmt::format(
              "the plugin is for Slurm {} and this host has {}, which stops every sbatch and srun",
              built->to_string(), installed->to_string()),
          fmt::format("install a plugin that was built for Slurm {}", installed->to_string()));
    }
  }

  void check_containment() {
    for (const char* flag : {"Contain", "X11", "RunInJob"}) {
      if (slurm_.lists("PrologFlags", flag)) return;
    }
    change("a job has no cgroup on this host until its first step",
           slurm_.lists("PrologFlags", "NoHold")
               ? "add Contain, which rules out NoHold: in slurm.conf set"
               : "add Contain: in slurm.conf set",
           "PrologFlags", slurm_.edit_list("PrologFlags", "Contain", {"NoHold"}));
  }

  void check_scripts(bool has_plugin) {
    if (has_plugin) {
      return report_.fault("both the plugin and slurm-prolog would bind each job",
                           "take bindd's Prolog, TaskProlog and Epilog out of slurm.conf");
    }
    if (slurm_chooses()) {
      return report_.fault(
          "the scripts do nothing where Slurm chooses CPUs",
          "use the plugin; or set ConstrainCores=no, and do without task/affinity");
    }
    std::vector<std::string> fixes;
    Edits changes;
    for (const auto& [key, script] :
         {std::pair("TaskProlog", "slurm-task-prolog"), std::pair("Epilog", "slurm-epilog")}) {
      if (calls(key, script)) continue;
      const std::string ours = fmt::format("{}/{}", BINDD_LIBEXECDIR, script);
      if (const std::string own = slurm_.value(key); !own.empty() && !slurm_.repeats(key)) {
        fixes.push_back(fmt::format("call {} from {}", ours, own));
      } else {
        fixes.push_back(fmt::format("add {}={} to slurm.conf", key, ours));
        std::ranges::move(slurm_.repeat(key, ours), std::back_inserter(changes));
      }
    }
    if (fixes.empty()) return;
    report_.fault("slurm-prolog holds CPUs, but nothing binds or releases them", join(fixes, "; "),
                  std::move(changes));
  }

  void check_agent_may_choose() {
    constexpr std::string_view kOtherMode =
        "let Slurm choose, with task/cgroup in TaskPlugin and ConstrainCores=yes";
    // Gang scheduling may start a job on cores whose holder it has yet to suspend.
    if (slurm_.lists("PreemptMode", "gang") || slurm_.lists("PreemptMode", "suspend")) {
      report_.fault(
          "the agent chooses CPUs and never shares them, but Slurm counts on sharing CPUs in turns",
          fmt::format("{}; or do without GANG and SUSPEND in PreemptMode", kOtherMode));
    }
    for (const KeyValues& partition : slurm_.partitions()) {
      const std::string sharing =
          to_lower(partition.text(partition.has("OverSubscribe") ? "OverSubscribe" : "Shared"));
      const bool shares =
          sharing.starts_with("yes") || (sharing.starts_with("force") && sharing != "force:1");
      if (!shares) continue;
      report_.fault(fmt::format("the agent chooses CPUs and never shares them, but Slurm counts on "
                                "sharing in the partition {}",
                                partition.text("PartitionName")),
                    fmt::format("{}; or do without OverSubscribe there", kOtherMode));
    }
    if (!slurm_.node() || slurm_.node()->cpus_per_core() == 1) return;
    for (const auto& [threads, cores] :
         {std::pair("CR_CPU", "CR_Core"), std::pair("CR_CPU_Memory", "CR_Core_Memory")}) {
      if (!slurm_.lists("SelectTypeParameters", threads)) continue;
      report_.warn(
          "Slurm may count two jobs on one core, and the agent gives each job a whole core",
          fmt::format("{}; or have Slurm count cores", kOtherMode),
          slurm_.edit_list("SelectTypeParameters", cores, {threads}));
    }
  }

  void check_node() {
    if (booted_with_systemd() && !calls("HealthCheckProgram", "slurm-reconcile") &&
        !output_of({"systemctl", "is-enabled", kTimer})) {
      report_.warn("nothing frees the CPUs of a job whose epilog never ran",
                   fmt::format("systemctl enable --now {}", kTimer));
    }
    if (context_.agent) check_gpus(slurm_, context_.description, report_);
    context_.counts.push_back(slurms_count(slurm_, context_, report_));
  }

  SlurmSetup slurm_;
  CheckContext& context_;
  Report& report_;
};

}  // namespace

void check_slurm(CheckContext& context, Report& report) {
  Result<std::optional<SlurmSetup>> slurm =
      SlurmSetup::read(context.options.slurm_conf, context.options.host);
  if (!slurm) {
    return report.fault(slurm.error().message,
                        "correct the file, or name Slurm's file with -slurm_conf");
  }
  if (!*slurm) return report.skip("there is no slurm.conf, and scontrol does not answer");
  SlurmCheck(**std::move(slurm), context, report).run();
}

}  // namespace bindd::cli
