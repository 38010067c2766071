#include "agent/tools/doctor/slurm/controller.h"

#include <algorithm>
#include <filesystem>
#include <iterator>

#include "agent/base/text.h"
#include "agent/tools/describe_host.h"
#include "build_config.h"

namespace bindd::cli {
namespace {

bool is_bindds_folder(std::string_view folder) {
  return (std::filesystem::path(folder) / "").parent_path().filename() == "bindd";
}

std::string how_to_describe(std::string_view nodes) {
  return fmt::format(
      "run `bindctl describe` on {}, add what it prints to /etc/bindd/{} on the controller, and "
      "run `scontrol reconfigure`",
      nodes, kNodesFile);
}

// The submission plugin answers a job with this comment by rejecting it with a report. So the
// doctor learns what the running controller has read, with no file in common.
void check_descriptions(const SlurmSetup& slurm, const Config& config, Report& report) {
  const std::string node = slurm.node() ? slurm.node()->name : "";
  const Result<std::string> said =
      slurm.ask({"sh", "-c", R"(sbatch --test-only --wrap=true --comment="$0" 2>&1; true)",
                 fmt::format("{} {}", kDoctorsWord, node)});
  KeyValues answer;
  for (const std::string_view line : split(said ? *said : std::string_view(), '\n')) {
    const size_t word = line.find(kDoctorsWord);
    if (word == line.npos) continue;
    const KeyValues pair = KeyValues::from_lines(line.substr(word + kDoctorsWord.size()), '=');
    if (pair.has("fault")) {
      report.fault("on the controller, " + pair.text("fault"),
                   "correct the file, and run `scontrol reconfigure`");
    }
    answer.merge(pair);
  }
  if (!answer.has("selects")) {
    return report.warn(
        fmt::format("job_submit_bindd did not answer a test job, so the nodes are unchecked: {}",
                    quote(said ? trim(*said) : said.error().message)),
        "look for bindd in slurmctld's log: the plugins work only in the exact release of Slurm "
        "that they were built for. If the site's own plugin refused the job, set SBATCH_ACCOUNT "
        "or whatever else it asks for");
  }
  if (answer.text("selects") != "yes") {
    report.fault(
        "the controller has not loaded bindd's select plugin",
        "see that PluginDir is right, and look for select_cons_tres.so in slurmctld's log");
  }
  if (const std::string nodes = answer.text("unknown"); !nodes.empty()) {
    report.warn(fmt::format("the controller has no description of {}, so Slurm alone places jobs "
                            "there",
                            nodes),
                how_to_describe("each of those nodes"));
  }
  if (const std::string nodes = answer.text("stale"); !nodes.empty()) {
    report.warn(fmt::format("the controller's description of {} is stale, so Slurm alone places "
                            "jobs there: {}",
                            nodes, answer.text("difference")),
                "give those nodes in slurm.conf the shape that `slurmd -C` prints; if they have "
                "that shape, " +
                    how_to_describe("each of them"));
  }
  if (!answer.has("checksum")) return;
  const Result<NodeDescription> own = describe_host(node, config);
  if (!own) return report.skip(own.error().message);
  if (own->checksum() != answer.text("checksum")) {
    report.fault(fmt::format("the controller's description of {} is stale: this host has other "
                             "caches, memory nodes, devices or withheld CPUs",
                             node),
                 how_to_describe("this host"));
  }
}

}  // namespace

bool check_controller(SlurmSetup& slurm, const Config& config, Report& report) {
  const std::string path = slurm.value("PluginDir");
  const std::vector<std::string_view> folders = split(path, ':');
  const auto ours = std::ranges::find_if(folders, is_bindds_folder);
  const bool sizes = slurm.lists("JobSubmitPlugins", "bindd");
  // PluginDir may also name the folder, after Slurm's own, just for the SPANK plugin.
  const bool selects = ours == folders.begin();
  if (!selects && !sizes) return false;

  if (!selects) {
    std::vector<std::string_view> wanted{ours == folders.end() ? BINDD_PLUGINDIR : *ours};
    std::ranges::remove_copy_if(folders, std::back_inserter(wanted), is_bindds_folder);
    report.fault(
        "bindd sizes jobs, but its select plugin does not stand in front of Slurm's",
        fmt::format("in slurm.conf, put {} first in PluginDir, before Slurm's own folder",
                    wanted.front()),
        path.empty() ? Edits() : slurm.set("PluginDir", fmt::to_string(fmt::join(wanted, ":"))));
  } else if (!slurm.value("SelectType").empty() && !slurm.lists("SelectType", "cons_tres")) {
    report.fault("bindd's select plugin stands only in front of select/cons_tres",
                 "in slurm.conf set SelectType=select/cons_tres, while no job runs");
  }
  if (!sizes) {
    report.fault("nothing sizes a job for its request, so such a job may never start",
                 "in slurm.conf, add bindd at the end of JobSubmitPlugins",
                 slurm.edit_list("JobSubmitPlugins", "bindd"));
    return selects;
  }
  if (!trim(slurm.value("JobSubmitPlugins")).ends_with("bindd")) {
    report.warn("another submission plugin may change a job after bindd has sized it",
                "in slurm.conf, move bindd to the end of JobSubmitPlugins");
  }
  check_descriptions(slurm, config, report);
  return selects;
}

}  // namespace bindd::cli
