#include "agent/tools/simulate/replay/domains.h"

#include <algorithm>
#include <numeric>

namespace bindd {
namespace {

std::vector<CpuSet> sets_with_letter(const Topology& topology, char letter) {
  std::vector<CpuSet> sets;
  for (const Topology::Node& node : topology.nodes()) {
    if (node.letter == letter) sets.push_back(topology.cpus_of(node));
  }
  return sets;
}

CpuSet union_of(const std::vector<CpuSet>& sets) {
  CpuSet all;
  for (const CpuSet& cpus : sets) all |= cpus;
  return all;
}

}  // namespace

Domains Domains::by_letter(const Occupancy& idle, std::string_view letters) {
  std::vector<CpuSet> sets;
  for (const char letter : letters) {
    if (sets.empty()) sets = sets_with_letter(idle.topology(), letter);
  }
  return {idle, std::move(sets)};
}

Domains Domains::cores(const Occupancy& idle) {
  std::vector<CpuSet> sets = sets_with_letter(idle.topology(), 'C');
  for (CpuSet& core : sets_with_letter(idle.topology(), 'E')) sets.push_back(std::move(core));
  return {idle, std::move(sets)};
}

Domains Domains::dies(const Occupancy& idle) {
  const std::span<const CpuSet> dies = idle.topology().dies();
  return dies.empty() ? by_letter(idle, "XS") : Domains(idle, {dies.begin(), dies.end()});
}

Domains::Domains(const Occupancy& idle, std::vector<CpuSet> sets) {
  const Topology& topology = idle.topology();
  if (CpuSet outside = topology.cpus() - union_of(sets); !outside.empty()) {
    sets.push_back(std::move(outside));
  }
  count_ = static_cast<int>(sets.size());
  domain_of_cpu_.resize(topology.cpus().last() + 1);
  for (int domain = 0; domain < count_; ++domain) {
    for (const int cpu : sets[domain] & topology.cpus()) domain_of_cpu_[cpu] = domain;
  }
  for (const CoreKind kind : {CoreKind::kPower, CoreKind::kEfficiency}) {
    const char letter = kind == CoreKind::kPower ? 'C' : 'E';
    const CpuSet usable = union_of(sets_with_letter(topology, letter)) & idle.free();
    std::vector<int>& threads = threads_in_largest_[static_cast<size_t>(kind)];
    for (const CpuSet& cpus : sets) threads.push_back((cpus & usable).size());
    std::sort(threads.rbegin(), threads.rend());
    std::partial_sum(threads.begin(), threads.end(), threads.begin());
  }
}

CpuSet Domains::touched_by(const CpuSet& cpus) const {
  CpuSet domains;
  for (const int cpu : cpus) domains.insert(domain_of_cpu_[cpu]);
  return domains;
}

int Domains::fewest_for(int threads, CoreKind kind) const {
  const std::vector<int>& held = threads_in_largest_[static_cast<size_t>(kind)];
  return static_cast<int>(std::lower_bound(held.begin(), held.end(), threads) - held.begin()) + 1;
}

}  // namespace bindd
