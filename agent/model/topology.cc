#include "agent/model/topology.h"

#include <algorithm>

#include "agent/base/text.h"

namespace bindd {

Topology::Topology(Blueprint blueprint)
    : cpu_order_(std::move(blueprint.cpu_order)),
      memory_(std::move(blueprint.memory)),
      devices_(std::move(blueprint.devices)),
      dies_(std::move(blueprint.dies)) {
  const auto is_listed = [](const Device& device) { return device.kind != "other"; };
  listed_devices_ =
      std::stable_partition(devices_.begin(), devices_.end(), is_listed) - devices_.begin();
  for (size_t i = 0; i < listed_devices_; ++i) {
    if (devices_[i].gpu >= 0) gpus_.push_back(i);
  }

  for (const int cpu : cpu_order_) cpus_.insert(cpu);
  positions_.assign(cpus_.last() + 1, -1);
  for (int position = 0; position < thread_count(); ++position) {
    positions_[cpu_order_[position]] = position;
  }
  link_nodes(blueprint.units);
  find_nesting();
  compile_domains();
  describe_domains();
  find_stand_ins();
  spell();
}

Topology::Blueprint Topology::blueprint() const {
  Blueprint blueprint{{}, cpu_order_, memory_, devices_, dies_};
  for (const Node& node : nodes_) {
    if (node.letter != 'T') blueprint.units.push_back(node);
  }
  return blueprint;
}

void Topology::link_nodes(std::span<const Node> units) {
  int parent = -1;
  for (const Node& unit : units) {
    while (parent >= 0 && nodes_[parent].end <= unit.first) parent = nodes_[parent].parent;
    nodes_.push_back({unit.letter, parent, unit.first, unit.end});
    parent = static_cast<int>(nodes_.size()) - 1;
    if (level_of(unit.letter) != kCore || unit.end - unit.first == 1) continue;
    for (int position = unit.first; position < unit.end; ++position) {
      nodes_.push_back({'T', parent, position, position + 1});
    }
  }
}

// A level follows those that contain it anywhere. Otherwise, and on the rare host that nests two
// levels both ways, the first to appear is the outer.
void Topology::find_nesting() {
  std::array<uint8_t, kLevelCount> outside{};
  std::vector<Level> pending;
  uint8_t pending_bits = 0;
  for (const Node& node : nodes_) {
    const Level level = level_of(node.letter);
    if (level <= kCore) continue;
    if ((pending_bits & bit(level)) == 0) pending.push_back(level);
    pending_bits |= bit(level);
    for (int above = node.parent; above >= 0; above = nodes_[above].parent) {
      outside[level] |= bit(level_of(nodes_[above].letter));
    }
  }
  while (!pending.empty()) {
    auto next = std::find_if(pending.begin(), pending.end(),
                             [&](Level level) { return (outside[level] & pending_bits) == 0; });
    if (next == pending.end()) next = pending.begin();
    nesting_.push_back(*next);
    pending_bits &= ~bit(*next);
    pending.erase(next);
  }
  nesting_.push_back(kCore);
}

void Topology::compile_domains() {
  const auto add_domain = [&](int first, int end, int up) {
    const bool one_word = first / 64 == (end - 1) / 64;
    const uint64_t mask = one_word ? UINT64_MAX >> (64 - (end - first)) << first % 64 : 0;
    domains_.push_back({first, end, mask, 1, up, {}, 0, 0, 0, true, true, true});
  };
  add_domain(0, thread_count(), 0);
  domains_[0].levels = bit(kWholeHost);
  cores_.resize(thread_count());
  std::vector<int> domain_of(nodes_.size());
  for (size_t i = 0; i < nodes_.size(); ++i) {
    const Node& node = nodes_[i];
    if (node.letter == 'T') continue;
    int index = node.parent < 0 ? 0 : domain_of[node.parent];
    if (node.end - node.first < domains_[index].end - domains_[index].first) {
      const int parent = std::exchange(index, static_cast<int>(domains_.size()));
      add_domain(node.first, node.end, index - parent);
    }
    domain_of[i] = index;
    Domain& domain = domains_[index];
    domain.letters[domain.name().size()] = node.letter;
    domain.levels |= bit(level_of(node.letter));
    if (level_of(node.letter) == kCore) {
      domain.kinds = bit(node.letter == 'C' ? CoreKind::kPower : CoreKind::kEfficiency);
      std::fill(cores_.begin() + node.first, cores_.begin() + node.end, index);
    }
  }
}

// From the leaves up, tells each domain what lies below it.
void Topology::describe_domains() {
  const auto outermost = [&](uint8_t levels) {
    return std::find_if(nesting_.begin(), nesting_.end(),
                        [&](Level level) { return (levels & bit(level)) != 0; });
  };
  for (size_t i = domains_.size() - 1; i > 0; --i) {
    const Domain& child = domains_[i];
    Domain& parent = domains_[i - child.up];
    const Domain& eldest = domains_[i - child.up + 1];
    parent.size += child.size;
    parent.below |= child.levels | child.below;
    parent.kinds |= child.kinds;
    parent.flat &= child.is_core() && child.levels == eldest.levels;
    parent.layered &= outermost(child.levels) == outermost(eldest.levels) &&
                      outermost(child.levels) < outermost(child.below);
  }
  for (size_t i = 1; i < domains_.size(); ++i) {
    const Domain& child = domains_[i];
    const Domain& eldest = domains_[i - child.up + 1];
    domains_[i - child.up].even &=
        child.flat && child.levels == eldest.levels && child.below == eldest.below;
  }
}

void Topology::find_stand_ins() {
  const uint8_t present = domains_[0].levels | domains_[0].below;
  const auto own_or = [&](Level level, Level stand_in) {
    return (present & bit(level)) != 0 ? level : stand_in;
  };
  const Level socket = own_or(kSocket, kWholeHost);
  stand_ins_ = {
      kThread,   kCore, own_or(kL2, kCore), own_or(kL3, socket), socket, own_or(kNuma, socket),
      kWholeHost};
}

void Topology::spell() {
  unsigned optional = 0;
  for (const Node& node : nodes_) optional |= bit(level_of(node.letter));
  optional &= bit(kNuma) | bit(kL3) | bit(kL2) | bit(kThread);
  // Counts up through the subsets of `optional`, from the empty one.
  unsigned omitted = 0;
  do {
    Spelling& spelling = spellings_.emplace_back();
    for (size_t i = 0; i < nodes_.size(); ++i) {
      if ((omitted & bit(level_of(nodes_[i].letter))) != 0) continue;
      spelling.letters += nodes_[i].letter;
      spelling.nodes.push_back(static_cast<int>(i));
    }
    omitted = (omitted - optional) & optional;
  } while (omitted != 0);
}

CpuSet Topology::cpus_of(const Node& node) const {
  CpuSet cpus;
  for (int position = node.first; position < node.end; ++position)
    cpus.insert(cpu_order_[position]);
  return cpus;
}

CpuSet Topology::whole_cores(const CpuSet& cpus) const {
  CpuSet whole;
  for (const int cpu : cpus& cpus_) {
    if (whole.contains(cpu)) continue;
    const Domain& core = core_at(position_of(cpu));
    for (int position = core.first; position < core.end; ++position)
      whole.insert(cpu_order_[position]);
  }
  return whole;
}

std::string Topology::to_string(const CpuSet& marked) const {
  std::string text = spellings_.front().letters;
  // Only runs of marked positions are visited, so a small grant is quick on a large host.
  CpuSet positions;
  for (const int cpu : marked) {
    if (position_of(cpu) >= 0) positions.insert(position_of(cpu));
  }
  auto node = nodes_.begin();
  for (int first = positions.first(); first >= 0;) {
    int end = first + 1;
    while (positions.contains(end)) ++end;
    node = std::partition_point(node, nodes_.end(), [&](const Node& n) { return n.first < first; });
    for (; node != nodes_.end() && node->first < end; ++node) {
      if (node->end <= end) text[node - nodes_.begin()] = lowercase(node->letter);
    }
    first = positions.next(end);
  }
  return text;
}

std::string Topology::socket_core_pairs(const CpuSet& cpus) const {
  const CpuSet touched = whole_cores(cpus);
  std::string pairs;
  int sockets = 0;
  int core = 0;
  for (const Node& node : nodes_) {
    if (node.letter == 'S') {
      ++sockets;
      core = 0;
    }
    if (level_of(node.letter) != kCore) continue;
    if (touched.contains(cpu_order_[node.first])) {
      pairs += fmt::format("{}{}:{}", pairs.empty() ? "" : ",", std::max(sockets - 1, 0), core);
    }
    ++core;
  }
  return pairs;
}

}  // namespace bindd
