#include "agent/tools/doctor/slurm/cores.h"

#include <algorithm>

#include "agent/client/job_environment.h"

namespace bindd::cli {
namespace {

constexpr SlurmRelease kIgnoresEfficiencyCores{23, 2};

bool has_letter(const HostDescription& host, std::string_view letter) {
  return std::ranges::count(host.nodes, letter, &NodeInfo::letter) > 0;
}

}  // namespace

// Slurm knows only Intel's, so a node that is given all the host's cores is believed.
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

}  // namespace bindd::cli
