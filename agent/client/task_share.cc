#include "agent/client/task_share.h"

#include <algorithm>
#include <utility>

#include "agent/base/text.h"

namespace bindd {

Result<std::vector<int>> parse_cpus_per_host(std::string_view text) {
  constexpr int64_t kMaxHosts = 1 << 20;
  std::vector<int> counts;
  for (std::string_view run : split(text, ',')) {
    int64_t hosts = 1;
    if (const size_t mark = run.find("(x"); mark != std::string_view::npos && run.ends_with(')')) {
      BINDD_ASSIGN(hosts, parse_integer(run.substr(mark + 2, run.size() - mark - 3), 1,
                                        kMaxHosts - std::ssize(counts)));
      run = run.substr(0, mark);
    }
    BINDD_ASSIGN(const int64_t cpus, parse_integer(run, 1, kMaxSlots));
    counts.insert(counts.end(), hosts, static_cast<int>(cpus));
  }
  return counts;
}

std::vector<int> room_for_tasks(std::span<const int> cpus_per_host, int cpus_per_task,
                                std::optional<int> most_per_host) {
  std::vector<int> room;
  for (const int cpus : cpus_per_host) {
    room.push_back(std::clamp(cpus / cpus_per_task, 1, most_per_host.value_or(cpus)));
  }
  return room;
}

// Slurm deals tasks out to the hosts that have room, and when none has, to all.
TaskCount tasks_on_host(int tasks, std::span<const int> room, size_t host) {
  if (host >= room.size()) return {};
  const int rounds_with_room = *std::ranges::max_element(room);
  int here = 0;
  for (int round = 0, left = tasks; left > 0; ++round) {
    for (size_t other = 0; other < room.size() && left > 0; ++other) {
      if (round >= room[other] && round < rounds_with_room) continue;
      --left;
      if (other == host) ++here;
    }
  }
  const int usual = std::max(1, here);
  const int others = static_cast<int>(room.size()) - 1;
  return {usual, std::max(usual, std::min(room[host], tasks - others))};
}

TaskShare share_of_task(int tasks, int cores, int cpus) {
  const bool counts_threads = cpus > cores;
  if (cores >= tasks && (cores % tasks == 0 || !counts_threads)) {
    return {cores / tasks, CpuUnit::kCore};
  }
  return {std::max(1, cpus / tasks), CpuUnit::kThread};
}

Result<> JobTotals::complete(JobFacts& job) const {
  const bool has_request = !trim(job.request).empty() || !trim(job.parent_request).empty();
  if (!cpus_per_host.empty()) {
    BINDD_ASSIGN(const std::vector<int> cpus,
                 parse_cpus_per_host(cpus_per_host).context("-cpus_per_host"));
    if (std::cmp_greater_equal(host_index, cpus.size())) {
      return invalid(fmt::format("-host_index: -cpus_per_host has no host {}", host_index));
    }
    job.counted = cpus[host_index];
    if (has_request) {
      job.slots = tasks_on_host(tasks, room_for_tasks(cpus, cpus_per_task), host_index).usual;
    }
  }
  if (!cpus_per_core || job.counted.value_or(0) == 0) return Done{};
  const int cores = (*job.counted + *cpus_per_core - 1) / *cpus_per_core;
  if (job.parent.empty()) {
    job.counted = cores;
    // With one CPU on a core, the scheduler may be passing threads off as cores.
    if (*cpus_per_core > 1) job.counted_unit = CpuUnit::kCore;
  } else if (has_request) {
    job.counted.reset();  // The step's job bounds the request.
  } else {
    const int slots = job.slots.value_or(1);
    const TaskShare share = share_of_task(slots, cores, *job.counted);
    job.counted = slots * share.each;
    job.counted_unit = share.unit;
  }
  return Done{};
}

}  // namespace bindd
