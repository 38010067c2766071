#include "agent/tools/status/host_map.h"

#include <algorithm>
#include <set>

namespace bindd {
namespace {

constexpr std::string_view kLabels =
    "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789";

struct TreeNode {
  char letter;
  int parent;
  int first;
  int end;
  int number;  // among the nodes with its letter
};

std::vector<TreeNode> read_tree(const HostDescription& host) {
  std::vector<TreeNode> tree;
  std::map<char, int> counts;
  for (const NodeInfo& node : host.nodes) {
    const char letter = node.letter.at(0);
    tree.push_back({letter, node.parent, node.first, node.end, counts[letter]++});
  }
  return tree;
}

// The level with the fewest domains is the outermost.
std::string levels_of(const std::vector<TreeNode>& tree) {
  std::map<char, int> counts;
  for (const TreeNode& node : tree) ++counts[node.letter];
  std::string levels = "SNX";
  std::erase_if(levels, [&](char level) { return counts[level] == 0; });
  std::stable_sort(levels.begin(), levels.end(),
                   [&](char a, char b) { return counts[a] < counts[b]; });
  return levels;
}

// NUMA nodes go by the kernel's numbers, which are those of a grant's `mems` and of numactl.
void number_numa_nodes(const HostDescription& host, std::vector<TreeNode>& tree) {
  for (TreeNode& node : tree) {
    if (node.letter != 'N') continue;
    int smallest = INT32_MAX;
    for (const MemoryInfo& memory : host.memory) {
      if (!memory.cpus.contains(host.cpus.at(node.first)) || memory.cpus.size() >= smallest)
        continue;
      smallest = memory.cpus.size();
      node.number = memory.id;
    }
  }
}

// Says for each CPU what it is used for.
class Uses {
 public:
  Uses(const HostStatus& status, const Marks& marks)
      : free_(status.free),
        withheld_(status.withheld),
        offline_(status.offline),
        isolated_(status.isolated) {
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

  HostMap::Thread of(int cpu, bool efficiency) const {
    if (offline_.contains(cpu)) return {cpu, Use::kOffline};
    if (shared_.contains(cpu)) return {cpu, Use::kShared};
    if (const auto held = marks_.find(cpu); held != marks_.end()) {
      return {cpu, Use::kHeld, held->second};
    }
    if (isolated_.contains(cpu)) return {cpu, Use::kIsolated};
    if (withheld_.contains(cpu)) return {cpu, Use::kSystem};
    if (promised_.contains(cpu)) return {cpu, Use::kPromised};
    if (!free_.contains(cpu)) return {cpu, Use::kHeldElsewhere};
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

  CpuSet free_;
  CpuSet withheld_;
  CpuSet offline_;
  CpuSet isolated_;
  CpuSet promised_;
  CpuSet overlapping_;
  CpuSet shared_;
  std::map<int, int> marks_;
};

std::vector<int> domains_of(const TreeNode& core, const std::vector<TreeNode>& tree,
                            const std::string& levels) {
  std::vector<int> domains(levels.size(), -1);
  for (int above = core.parent; above >= 0; above = tree.at(above).parent) {
    const size_t level = levels.find(tree.at(above).letter);
    if (level != std::string::npos) domains[level] = tree[above].number;
  }
  return domains;
}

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

HostMap make_host_map(const HostDescription& host, const HostStatus& status, const Marks& marks) {
  std::vector<TreeNode> tree = read_tree(host);
  number_numa_nodes(host, tree);
  const Uses uses(status, marks);

  HostMap map{.levels = levels_of(tree)};
  std::set<Use> seen;
  for (const TreeNode& node : tree) {
    if (node.letter != 'C' && node.letter != 'E') continue;
    const bool efficiency = node.letter == 'E';
    std::vector<int> domains = domains_of(node, tree, map.levels);
    if (map.rows.empty() || map.rows.back().domains != domains ||
        map.rows.back().cores.back().efficiency != efficiency) {
      map.rows.push_back({.domains = std::move(domains)});
    }
    HostMap::Row& row = map.rows.back();
    HostMap::Core& core = row.cores.emplace_back(HostMap::Core{efficiency});
    for (int position = node.first; position < node.end; ++position) {
      core.threads.push_back(uses.of(host.cpus.at(position), efficiency));
      row.cpus.insert(host.cpus[position]);
      seen.insert(core.threads.back().use);
    }
  }
  seen.erase(Use::kHeld);
  map.legend.assign(seen.rbegin(), seen.rend());
  return map;
}

}  // namespace bindd
