#include "plugins/slurm/controller/node_kind.h"

#include <algorithm>
#include <utility>

#include "agent/base/text.h"

namespace bindd::slurm {
namespace {

// slurmd numbers the cores from left to right, whatever it takes for a socket.
std::vector<CpuSet> cores_with_letter(const Topology& topology, std::string_view letters) {
  std::vector<CpuSet> cores;
  for (const Topology::Node& node : topology.nodes()) {
    if (letters.find(node.letter) != std::string_view::npos) {
      cores.push_back(topology.cpus_of(node));
    }
  }
  return cores;
}

CpuSet union_of(const std::vector<CpuSet>& cores) {
  CpuSet cpus;
  for (const CpuSet& core : cores) cpus |= core;
  return cpus;
}

int count_units(const Topology& topology, char letter, const CpuSet& touching) {
  const auto count = std::ranges::count_if(topology.nodes(), [&](const Topology::Node& node) {
    return node.letter == letter && topology.cpus_of(node).intersects(touching);
  });
  return std::max(1, static_cast<int>(count));
}

// With l3cache_as_socket or numa_node_as_socket, those units are Slurm's sockets. A node that
// slurm.conf gives only CPUs= has a socket for each core.
bool has_sockets(const Topology& topology, const CpuSet& cpus, const Geometry& geometry) {
  return geometry.sockets == geometry.cores ||
         std::ranges::any_of(std::string_view("SXN"), [&](char letter) {
           return count_units(topology, letter, cpus) == geometry.sockets;
         });
}

Occupancy without(const Occupancy& host, const CpuSet& hidden) {
  if (hidden.empty()) return host;
  SiteRules rules = host.rules();
  rules.offline |= hidden;
  return Occupancy(std::make_shared<const Topology>(host.topology().blueprint()), rules);
}

}  // namespace

Result<NodeKind> NodeKind::create(const Occupancy& host, const Geometry& geometry) {
  const Topology& topology = host.topology();
  const std::vector<CpuSet> all = cores_with_letter(topology, "CE");
  // Unless it has allow_ecores, slurmd hides Intel's efficiency cores.
  for (std::vector<CpuSet> cores : {all, cores_with_letter(topology, "C")}) {
    if (cores.empty()) continue;
    const CpuSet cpus = union_of(cores);
    const int threads = cpus.size() / static_cast<int>(cores.size());
    // slurm.conf may leave a core's other threads out.
    if (std::ssize(cores) == geometry.cores && geometry.threads <= threads &&
        has_sockets(topology, cpus, geometry)) {
      return NodeKind(without(host, topology.cpus() - cpus), geometry, std::move(cores), false);
    }
    // With CPUs= alone, the threads are cores. slurmd maps them only if all cores are alike.
    if (geometry.sockets == geometry.cores && geometry.cores == cpus.size() &&
        std::ranges::all_of(cores, [&](const CpuSet& core) { return core.size() == threads; })) {
      cores.clear();
      for (const int cpu : topology.cpu_order()) {
        if (cpus.contains(cpu)) cores.push_back(CpuSet::range(cpu, cpu));
      }
      return NodeKind(without(host, topology.cpus() - cpus), geometry, std::move(cores), true);
    }
  }
  return Error{ErrorKind::kConfig,
               fmt::format("Slurm has {}:{}:{} sockets, cores and threads in all, and the "
                           "description has {}:{}:{}",
                           geometry.sockets, geometry.cores, geometry.cores * geometry.threads,
                           count_units(topology, 'S', topology.cpus()), all.size(),
                           topology.thread_count())};
}

NodeKind::NodeKind(const Occupancy& host, Geometry geometry, std::vector<CpuSet> cpus,
                   bool cores_are_threads)
    : idle_(host),
      geometry_(std::move(geometry)),
      cpus_(std::move(cpus)),
      cores_(host.topology().thread_count(), -1),
      cores_are_threads_(cores_are_threads) {
  for (int core = 0; core < std::ssize(cpus_); ++core) {
    for (const int cpu : cpus_[core]) cores_[host.topology().position_of(cpu)] = core;
  }
  // A core that the agent withholds too leaves its L3 cache available.
  idle_.hold(cpus_of(geometry_.specialised) - idle_.withheld());
  summary_ = IdleHost::of(idle_, cores_are_threads);
}

CpuSet NodeKind::cpus_of(const CoreSet& cores) const {
  CpuSet cpus;
  for (const int core : cores) {
    if (core < std::ssize(cpus_)) cpus |= cpus_[core];
  }
  return cpus;
}

CoreSet NodeKind::cores_of(const CpuSet& cpus) const {
  CoreSet cores;
  for (const int cpu : cpus) {
    const int position = idle_.topology().position_of(cpu);
    if (position >= 0 && cores_[position] >= 0) cores.insert(cores_[position]);
  }
  return cores;
}

}  // namespace bindd::slurm
