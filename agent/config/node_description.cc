#include "agent/config/node_description.h"

#include <algorithm>
#include <boost/crc.hpp>
#include <map>
#include <memory>
#include <utility>
#include <vector>

#include "agent/api/decode.h"
#include "agent/api/encode.h"
#include "agent/base/text.h"

namespace bindd {
namespace {

constexpr Field cpu_numbers(std::string_view name) {
  return always(name).within(0, CpuSet::kLargestParsed);
}

struct DescribedMemory : MemoryNode {
  static void fields(auto& self, auto&& field) {
    field(cpu_numbers("id"), self.id);
    field(if_any("cpus"), self.cpus);
    field(always("kind"), self.kind);
    field(always("has_memory"), self.has_memory);
    field(if_any("distances").within(0, 1 << 20), self.distances);
  }
};

struct DescribedDevice : Device {
  static void fields(auto& self, auto&& field) {
    field(always("kind"), self.kind);
    field(if_any("pci"), self.pci);
    field(if_any("names"), self.names);
    field(if_any("cpus"), self.cpus);
    field(if_any("bridges").within(0, INT32_MAX), self.bridges);
    field(if_any("vendor"), self.vendor);
    field(always("gpu").within(-1, kMaxThreads), self.gpu);
    field(if_any("partition"), self.partition);
  }
};

struct DescribedHost {
  std::string tree;
  std::vector<int> cpus;
  std::vector<DescribedMemory> memory;
  std::vector<DescribedDevice> devices;
  SiteRules rules;

  static void fields(auto& self, auto&& field) {
    field(always("tree"), self.tree);
    field(cpu_numbers("cpus"), self.cpus);
    field(always("memory"), self.memory);
    field(if_any("devices"), self.devices);
    field(if_any("isolated"), self.rules.isolated);
    field(if_any("reserved"), self.rules.reserved);
    field(if_any("filter"), self.rules.filter);
    field(if_any("cores_per_gpu").within(0, kMaxThreads), self.rules.cores_per_gpu);
  }
};

struct DescribedNodes {
  std::string nodes;
  DescribedHost host;

  static void fields(auto& self, auto&& field) {
    field(always("nodes"), self.nodes);
    field(always("host"), self.host);
  }
};

Result<DescribedNodes> decode_line(std::string_view line) {
  BINDD_ASSIGN(const json::object object, parse_json_object(line));
  return decode_answer<DescribedNodes>(object);
}

Result<std::vector<Topology::Node>> read_tree(std::string_view tree, int threads) {
  constexpr std::string_view kLetters = "NSXYCE";
  std::vector<Topology::Node> units;
  int position = 0;
  while (!tree.empty()) {
    const char letter = tree.front();
    const size_t end = std::min(tree.find_first_of(kLetters, 1), tree.size());
    const Result<int64_t> size = parse_integer(tree.substr(1, end - 1), 1, kMaxThreads);
    if (kLetters.find(letter) == std::string_view::npos || !size || position + *size > threads) {
      return invalid(fmt::format("{} is not a unit of the host", quote(tree.substr(0, end))));
    }
    units.push_back({letter, -1, position, position + static_cast<int>(*size)});
    if (level_of(letter) == kCore) position = units.back().end;
    tree.remove_prefix(end);
  }
  const size_t count = units.size();
  arrange_units(units);
  if (position != threads || units.size() != count)
    return invalid("the units do not form a tree of the CPUs");
  return units;
}

Result<> check_host(const DescribedHost& host) {
  CpuSet cpus;
  for (const int cpu : host.cpus) cpus.insert(cpu);
  if (cpus.empty() || cpus.size() > kMaxThreads || cpus.size() != std::ssize(host.cpus)) {
    return invalid(fmt::format("cpus: 1 to {} different CPUs are needed", kMaxThreads));
  }
  const auto is_sound = [&](const MemoryNode& node) {
    return cpus.contains(node.cpus) &&
           (node.distances.empty() || node.distances.size() == host.memory.size());
  };
  if (host.memory.empty() || !std::ranges::all_of(host.memory, is_sound)) {
    return invalid("memory: its nodes, their CPUs and their distances do not match");
  }
  for (int gpus = 0; const Device& device : host.devices) {
    const bool is_numbered = device.gpu == gpus && device.kind == "gpu" && !device.names.empty();
    if (!cpus.contains(device.cpus) || (device.gpu >= 0 && !is_numbered)) {
      return invalid(fmt::format("devices: {} has a wrong number or CPU", quote(device.pci)));
    }
    if (is_numbered) ++gpus;
  }
  return Done{};
}

}  // namespace

NodeDescription NodeDescription::of(std::string nodes, const Occupancy& idle) {
  const Topology::Blueprint blueprint = idle.topology().blueprint();
  DescribedHost host{.cpus = blueprint.cpu_order, .rules = idle.rules()};
  for (const Topology::Node& unit : blueprint.units) {
    host.tree += fmt::format("{}{}", unit.letter, unit.end - unit.first);
  }
  for (const MemoryNode& node : blueprint.memory) host.memory.push_back({node});
  // hwloc's own numbers for the bridges depend on all else that it has found.
  std::map<uint64_t, uint64_t> bridges;
  for (const Device& device : blueprint.devices) {
    host.devices.push_back({device});
    for (uint64_t& bridge : host.devices.back().bridges) {
      bridge = bridges.emplace(bridge, bridges.size()).first->second;
    }
  }
  return {std::move(nodes), encode(host)};
}

Result<NodeDescription> NodeDescription::parse(std::string_view line) {
  BINDD_ASSIGN(DescribedNodes described, decode_line(line));
  return NodeDescription{std::move(described.nodes), encode(described.host)};
}

std::string NodeDescription::line() const {
  std::string list;
  Encoder(list).write(std::string_view(nodes));
  return fmt::format(R"({{"nodes":{},"host":{}}})", list, host);
}

Result<Occupancy> NodeDescription::compile() const {
  BINDD_ASSIGN(const DescribedNodes described, decode_line(line()));
  const DescribedHost& like = described.host;
  BINDD_TRY(check_host(like));
  Topology::Blueprint blueprint{.cpu_order = like.cpus,
                                .memory = {like.memory.begin(), like.memory.end()},
                                .devices = {like.devices.begin(), like.devices.end()}};
  BINDD_ASSIGN(blueprint.units,
               read_tree(like.tree, static_cast<int>(like.cpus.size())).context("tree"));
  return Occupancy(std::make_shared<const Topology>(std::move(blueprint)), like.rules);
}

std::string NodeDescription::checksum() const {
  boost::crc_32_type crc;
  crc.process_bytes(host.data(), host.size());
  return fmt::format("{:08x}", crc.checksum());
}

}  // namespace bindd
