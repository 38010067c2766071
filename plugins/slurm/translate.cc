#include "plugins/slurm/translate.h"

#include <algorithm>
#include <utility>

#include "agent/base/text.h"
#include "agent/client/job_environment.h"

namespace bindd::slurm {
namespace {

constexpr int kMaxNodes = 1 << 20;

}  // namespace

Result<std::vector<int>> parse_cpus_per_node(std::string_view text) {
  std::vector<int> counts;
  for (std::string_view run : split(text, ',')) {
    int64_t nodes = 1;
    if (const size_t mark = run.find("(x"); mark != std::string_view::npos && run.ends_with(')')) {
      BINDD_ASSIGN(nodes, parse_integer(run.substr(mark + 2, run.size() - mark - 3), 1, kMaxNodes));
      run = run.substr(0, mark);
    }
    BINDD_ASSIGN(const int64_t cpus, parse_integer(run, 1, kMaxSlots));
    counts.insert(counts.end(), nodes, static_cast<int>(cpus));
  }
  return counts;
}

// Slurm deals tasks out to the nodes that have room, and when none has, to all.
TaskCount tasks_on_node(int tasks, std::span<const int> room, size_t node) {
  if (node >= room.size()) return {};
  const int rounds_with_room = *std::ranges::max_element(room);
  int here = 0;
  for (int round = 0, left = tasks; left > 0; ++round) {
    for (size_t other = 0; other < room.size() && left > 0; ++other) {
      if (round >= room[other] && round < rounds_with_room) continue;
      --left;
      if (other == node) ++here;
    }
  }
  const int usual = std::max(1, here);
  const int others = static_cast<int>(room.size()) - 1;
  return {usual, std::max(usual, std::min(room[node], tasks - others))};
}

std::string gpu_devices(std::string_view indices) {
  std::vector<std::string> devices;
  for (const std::string_view index : split(indices, ',')) {
    if (!index.empty()) devices.push_back(fmt::format("gpu:{}", index));
  }
  return fmt::format("{}", fmt::join(devices, ","));
}

Result<CpuSet> cpus_of_cores(const CpuSet& cores, const HostDescription& host) {
  const std::vector<CpuSet> all = cores_of(host);
  if (cores.empty() || std::cmp_greater_equal(cores.last(), all.size())) {
    return Error{ErrorKind::kEnforcement,
                 fmt::format("Slurm chose cores '{}' on a host of {}; give the node in slurm.conf "
                             "the shape that slurmd -C prints",
                             cores, all.size())};
  }
  CpuSet cpus;
  for (const int core : cores) cpus |= all[core];
  return cpus;
}

CpuSet cpus_of_step(const CpuSet& step_cores, const CpuSet& job_cores, const CpuSet& job_cpus,
                    const HostDescription& host) {
  std::vector<CpuSet> units = cores_of(host);
  if (job_cores.size() == job_cpus.size()) {
    units.clear();
    for (const int cpu : host.cpus) units.push_back(CpuSet::range(cpu, cpu));
  }
  std::erase_if(units, [&](const CpuSet& unit) { return !unit.intersects(job_cpus); });
  if (std::cmp_not_equal(units.size(), job_cores.size())) return job_cpus;
  CpuSet cpus;
  for (auto unit = units.begin(); const int core : job_cores) {
    if (step_cores.contains(core)) cpus |= *unit & job_cpus;
    ++unit;
  }
  return cpus.empty() ? job_cpus : cpus;
}

Share share_of_task(int tasks, int cores, int cpus) {
  const bool slurm_counts_threads = cpus > cores;
  if (cores >= tasks && (cores % tasks == 0 || !slurm_counts_threads)) {
    return {cores / tasks, CpuUnit::kCore};
  }
  return {std::max(1, cpus / tasks), CpuUnit::kThread};
}

}  // namespace bindd::slurm
