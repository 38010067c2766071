#include "plugins/slurm/translate.h"

#include <algorithm>
#include <numeric>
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

int tasks_on_node(int tasks, std::span<const int> cpus_per_node, size_t node) {
  if (node >= cpus_per_node.size()) return 1;
  const int64_t all = std::accumulate(cpus_per_node.begin(), cpus_per_node.end(), int64_t{0});
  return std::max(1, static_cast<int>((int64_t{tasks} * cpus_per_node[node] + all - 1) / all));
}

std::string gpu_devices(std::string_view indices) {
  std::vector<std::string> devices;
  for (const std::string_view index : split(indices, ',')) {
    if (!index.empty()) devices.push_back(fmt::format("gpu:{}", index));
  }
  return join(devices, ",");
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

std::string job_cgroup(std::string_view proc_cgroup, std::string_view job) {
  const std::string name = fmt::format("/job_{}/", job);
  for (const std::string_view line : split(proc_cgroup, '\n')) {
    const size_t found = line.find(name);
    if (line.starts_with("0::") && found != std::string_view::npos) {
      return std::string(line.substr(0, found + name.size() - 1).substr(3));
    }
  }
  return "";
}

PartialRequest without_window(PartialRequest request) {
  request.erase(RequestKey::kStart);
  request.erase(RequestKey::kStop);
  return request;
}

PartialRequest step_request(const PartialRequest& job, const PartialRequest& own) {
  PartialRequest request = without_window(job);
  request.erase(RequestKey::kSlots);
  request.erase(RequestKey::kWalltime);
  // An srun that makes its own allocation gave its options to the job.
  if (own != job) request.override_with(own);
  return request;
}

Share share_of_task(int tasks, int cores, int cpus) {
  const bool slurm_counts_threads = cpus > cores;
  if (cores >= tasks && (cores % tasks == 0 || !slurm_counts_threads)) {
    return {cores / tasks, "core"};
  }
  return {std::max(1, cpus / tasks), "thread"};
}

bool has_option(std::span<const std::string_view> words, std::string_view option, size_t shortest) {
  return std::any_of(words.begin(), words.end(), [&](std::string_view word) {
    const std::string_view name = word.substr(0, word.find('='));
    return name.size() >= shortest && option.starts_with(name);
  });
}

}  // namespace bindd::slurm
