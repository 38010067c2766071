#include <algorithm>

#include "agent/base/text.h"
#include "agent/client/job_environment.h"
#include "agent/tools/doctor/slurm/numbering.h"

namespace bindd::cli {
namespace {

constexpr SlurmRelease kIgnoresEfficiencyCores{23, 2};

bool has_letter(const HostDescription& host, std::string_view letter) {
  return std::ranges::count(host.nodes, letter, &NodeInfo::letter) > 0;
}

// From 23.02 Slurm leaves them out unless it is told not to. It knows only Intel's, so a node that
// is given all the host's cores is believed.
bool ignores_efficiency_cores(const SlurmSetup& slurm, const HostDescription& host) {
  return has_letter(host, "C") && has_letter(host, "E") && slurm.node() &&
         slurm.node()->cores() == std::ranges::count(host.nodes, "C", &NodeInfo::letter) &&
         slurm.release().value_or(kIgnoresEfficiencyCores) >= kIgnoresEfficiencyCores &&
         !slurm.lists("SlurmdParameters", "allow_ecores");
}

CpuSet efficiency_cpus_of(const HostDescription& host) {
  CpuSet cpus;
  for (const NodeInfo& node : host.nodes) {
    if (node.letter != "E") continue;
    for (int at = node.first; at < node.end; ++at) cpus.insert(host.cpus.at(at));
  }
  return cpus;
}

void compare_withheld_cores(SlurmSetup& slurm, const CheckContext& context, SchedulerCount& count) {
  const SlurmNode& node = *slurm.node();
  const std::vector<CpuSet> cores = cpus_of_slurms_cores(slurm, context.description);
  const CpuSet withheld = context.status.withheld - context.status.offline;
  CpuSet list;  // the right CpuSpecList
  bool differ = false;
  for (int core = 0; core < std::ssize(cores); ++core) {
    const bool by_slurm = node.special_cores.contains(core);
    const bool by_agent = withheld.contains(cores[core]);
    differ |= by_slurm != by_agent;
    if (by_slurm) count.withheld |= cores[core];
    if (!by_agent) continue;
    list.insert_range(core * node.cpus_per_core(), (core + 1) * node.cpus_per_core() - 1);
  }
  if (!differ) return;
  std::vector<std::string> fixes;
  if (!list.empty()) {
    count.changes = slurm.set_on_node("CpuSpecList", list.to_string());
    std::ranges::move(slurm.set_on_node("CoreSpecCount", ""), std::back_inserter(count.changes));
    fixes.push_back(fmt::format("give {} CpuSpecList={}, in Slurm's own numbers, and restart Slurm",
                                node.name, list));
  }
  if (!count.withheld.empty()) {
    fixes.push_back(fmt::format(R"(set the agent's reserved_cpus to "{}")", count.withheld));
  }
  count.fix = join(fixes, "; or ");
}

}  // namespace

std::vector<CpuSet> cpus_of_slurms_cores(const SlurmSetup& slurm, const HostDescription& host) {
  std::vector<CpuSet> cores = cores_of(host);
  if (ignores_efficiency_cores(slurm, host)) {
    const CpuSet ignored = efficiency_cpus_of(host);
    std::erase_if(cores, [&](const CpuSet& core) { return ignored.contains(core); });
  }
  const int count = slurm.node() ? slurm.node()->cores() : 0;
  if (count == std::ssize(cores)) return cores;
  cores.clear();
  // The node's line may pass threads off as cores.
  if (count == std::ssize(host.cpus)) {
    for (const int cpu : host.cpus) cores.push_back(CpuSet::range(cpu, cpu));
  }
  return cores;
}

SchedulerCount slurms_count(SlurmSetup& slurm, const CheckContext& context, Report& report) {
  const SlurmNode& node = *slurm.node();
  const int64_t usable = node.cores() - node.special_cores.size();
  SchedulerCount count{
      "Slurm", usable * node.threads_per_core, usable,
      fmt::format("the NodeName line of {} (as `slurmd -C` prints it, less CpuSpecList)",
                  node.name)};
  if (ignores_efficiency_cores(slurm, context.description)) {
    count.unseen = efficiency_cpus_of(context.description);
  }
  if (!context.status.withheld.contains(count.unseen)) {
    report.warn(fmt::format("Slurm ignores the efficiency cores, {}", name_cpus(count.unseen)),
                "to use them, add allow_ecores to SlurmdParameters, and describe the node anew "
                "with `slurmd -C`",
                slurm.edit_list("SlurmdParameters", "allow_ecores"));
  }
  compare_withheld_cores(slurm, context, count);
  return count;
}

}  // namespace bindd::cli
