#include "agent/tools/status/host_map.h"

#include <algorithm>
#include <set>

namespace bindd {
namespace {

constexpr std::string_view kLabels =
    "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789";

// Those of S, N and X that the host has. The level with the fewest domains is the outermost.
std::string levels_of(const HostDescription& host) {
  std::map<char, int> counts;
  for (const NodeInfo& node : host.nodes) ++counts[node.letter.at(0)];
  std::string levels = "SNX";
  std::erase_if(levels, [&](char level) { return counts[level] == 0; });
  std::ranges::stable_sort(levels, {}, [&](char level) { return counts[level]; });
  return levels;
}

// Each node's number among those with its letter. NUMA nodes go by the kernel's numbers, which are
// those of a grant's `mems` and of numactl.
std::vector<int> numbers_of_nodes(const HostDescription& host) {
  std::vector<int> numbers;
  std::map<std::string, int> counts;
  for (const NodeInfo& node : host.nodes) {
    numbers.push_back(counts[node.letter]++);
    if (node.letter != "N") continue;
    int smallest = INT32_MAX;
    for (const MemoryInfo& memory : host.memory) {
      if (!memory.cpus.contains(host.cpus.at(node.first)) || memory.cpus.size() >= smallest)
        continue;
      smallest = memory.cpus.size();
      numbers.back() = memory.id;
    }
  }
  return numbers;
}

// Says for each CPU what it is used for.
class Uses {
 public:
  Uses(const HostStatus& status, const Marks& marks) : status_(status) {
    for (const Grant& reservation : status.reservations) {
      if (reservation.active.value_or(false)) paint(reservation, marks);
      promised_ |= reservation.cpus;
    }
    // A child is younger than its parent, and so is painted over it.
    std::map<GrantNumber, const Grant*> by_age;
    for (const Grant& job : status.jobs) by_age[job.grant] = &job;
    for (const auto& [grant, job] : by_age) {
      if (job->state != GrantState::kSuspended) paint(*job, marks);
    }
  }

  HostMap::Thread of(int cpu, bool efficiency, const CpuSet& ruled_out) const {
    if (status_.offline.contains(cpu)) return {cpu, Use::kOffline};
    if (shared_.contains(cpu)) return {cpu, Use::kShared};
    if (const auto held = marks_.find(cpu); held != marks_.end()) {
      return {cpu, Use::kHeld, held->second};
    }
    if (status_.isolated.contains(cpu)) return {cpu, Use::kIsolated};
    if (status_.withheld.contains(cpu)) return {cpu, Use::kSystem};
    if (promised_.contains(cpu)) return {cpu, Use::kPromised};
    if (!status_.free.contains(cpu)) return {cpu, Use::kHeldElsewhere};
    if (ruled_out.contains(cpu)) return {cpu, Use::kRuledOut};
    return {cpu, efficiency ? Use::kFreeEfficiency : Use::kFree};
  }

 private:
  void paint(const Grant& grant, const Marks& marks) {
    const CpuSet& cpus = grant.cpus;
    for (const int cpu : cpus) marks_[cpu] = marks.of(grant);
    if (grant.overlaps.empty()) return;
    shared_ |= overlapping_ & cpus;
    overlapping_ |= cpus;
  }

  const HostStatus& status_;
  CpuSet promised_;
  CpuSet overlapping_;
  CpuSet shared_;
  std::map<int, int> marks_;
};

}  // namespace

void Marks::update(const HostStatus& status) {
  std::set<GrantNumber> live;
  for (const Grant& job : status.jobs) live.insert(job.grant);
  for (const Grant& reservation : status.reservations) live.insert(reservation.grant);
  std::erase_if(by_grant_, [&](const auto& entry) { return !live.contains(entry.first); });
  std::set<int> taken;
  for (const auto& [grant, mark] : by_grant_) taken.insert(mark);
  int next = 0;
  for (const GrantNumber grant : live) {
    if (by_grant_.contains(grant)) continue;
    while (!taken.insert(next).second) ++next;
    by_grant_[grant] = next;
  }
  label_width_ = 1;
  for (size_t rest = taken.empty() ? 0 : *taken.rbegin(); (rest /= kLabels.size()) > 0;) {
    ++label_width_;
  }
}

std::string Marks::label(int mark) const {
  std::string label(label_width_, ' ');
  for (auto letter = label.rbegin(); letter != label.rend(); ++letter) {
    *letter = kLabels[mark % kLabels.size()];
    mark /= static_cast<int>(kLabels.size());
  }
  return label;
}

std::string_view describe(Use use) {
  switch (use) {
    case Use::kFree:
      return "free";
    case Use::kFreeEfficiency:
      return "free (efficiency core)";
    case Use::kPromised:
      return "reserved for later";
    case Use::kSystem:
      return "withheld";
    case Use::kIsolated:
      return "isolated";
    case Use::kOffline:
      return "offline";
    case Use::kShared:
      return "in several jobs";
    case Use::kRuledOut:
      return "ruled out";
    case Use::kHeldElsewhere:
    case Use::kHeld:
      break;
  }
  return "held";
}

std::string_view level_name(char level) {
  if (level == 'S') return "socket";
  return level == 'N' ? "NUMA" : "L3";
}

HostMap make_host_map(const HostDescription& host, const HostStatus& status, const Marks& marks,
                      const CpuSet& ruled_out) {
  const std::vector<int> numbers = numbers_of_nodes(host);
  const Uses uses(status, marks);
  HostMap map{.levels = levels_of(host)};
  for (const NodeInfo& node : host.nodes) {
    if (node.letter != "C" && node.letter != "E") continue;
    const bool efficiency = node.letter == "E";
    std::vector<int> domains(map.levels.size(), -1);
    for (int above = node.parent; above >= 0; above = host.nodes.at(above).parent) {
      const size_t level = map.levels.find(host.nodes.at(above).letter);
      if (level != std::string::npos) domains[level] = numbers[above];
    }
    if (map.rows.empty() || map.rows.back().domains != domains ||
        map.rows.back().cores.back().efficiency != efficiency) {
      map.rows.push_back({.domains = std::move(domains)});
    }
    HostMap::Row& row = map.rows.back();
    HostMap::Core& core = row.cores.emplace_back(HostMap::Core{efficiency});
    for (int position = node.first; position < node.end; ++position) {
      core.threads.push_back(uses.of(host.cpus.at(position), efficiency, ruled_out));
      row.cpus.insert(host.cpus[position]);
      if (core.threads.back().use != Use::kHeld) map.legend.insert(core.threads.back().use);
    }
  }
  return map;
}

}  // namespace bindd
