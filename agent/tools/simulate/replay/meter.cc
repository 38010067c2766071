#include "agent/tools/simulate/replay/meter.h"

#include <algorithm>
#include <numeric>

#include "agent/tools/simulate/replay/simulation.h"

namespace bindd {
namespace {

// The CPUs of each unit with the first of `letters` that the host has.
std::vector<CpuSet> sets_with_letter(const Occupancy& idle, std::string_view letters) {
  std::vector<CpuSet> sets;
  for (const Topology::Node& node : idle.topology().nodes()) {
    if (node.letter == letters[0]) sets.push_back(idle.topology().cpus_of(node));
  }
  return sets.empty() && letters.size() > 1 ? sets_with_letter(idle, letters.substr(1)) : sets;
}

// Where hwloc names no dies, each L3 cache stands for one.
std::vector<CpuSet> dies_of(const Occupancy& idle) {
  const std::span<const CpuSet> dies = idle.topology().dies();
  return dies.empty() ? sets_with_letter(idle, "XS") : std::vector(dies.begin(), dies.end());
}

}  // namespace

Domains::Domains(const Occupancy& idle, std::vector<CpuSet> sets, int hosts) {
  const Topology& topology = idle.topology();
  CpuSet outside = topology.cpus();
  for (const CpuSet& cpus : sets) outside = outside - cpus;
  if (!outside.empty()) sets.push_back(std::move(outside));
  on_host_ = sets.size();
  jobs_.resize(on_host_ * hosts);
  domain_of_cpu_.resize(topology.cpus().last() + 1);
  for (int domain = 0; domain < std::ssize(sets); ++domain) {
    for (const int cpu : sets[domain] & topology.cpus()) domain_of_cpu_[cpu] = domain;
  }
  for (const CoreKind kind : {CoreKind::kPower, CoreKind::kEfficiency}) {
    const CpuSet usable = idle.grantable(kind).to_cpus(topology) & idle.free();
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

int Domains::excess(const CpuSet& cpus, CoreKind kind) const {
  const std::vector<int>& held = threads_in_largest_[static_cast<size_t>(kind)];
  const auto fewest = std::ranges::lower_bound(held, cpus.size()) - held.begin() + 1;
  return std::max(touched_by(cpus).size() - static_cast<int>(fewest), 0);
}

int Domains::count_beside(const CpuSet& cpus, const CpuSet& others) const {
  const CpuSet touched = touched_by(cpus);
  int count = 0;
  for (const int cpu : others) count += touched.contains(domain_of_cpu_[cpu]) ? 1 : 0;
  return count;
}

void Domains::add_jobs(int host, const CpuSet& cpus, int change) {
  for (const int domain : touched_by(cpus)) {
    int& count = jobs_[host * on_host_ + domain];
    if (count == 0 || count + change == 0) awake_ += change;
    count += change;
  }
}

Meter::Meter(const Occupancy& idle, int hosts)
    : caches_(idle, sets_with_letter(idle, "XS"), /*hosts=*/0),
      sockets_(idle, sets_with_letter(idle, "S"), hosts),
      dies_(idle, dies_of(idle), hosts),
      all_threads_(int64_t{hosts} * idle.free().size()) {}

Rank Meter::rank(const CpuSet& cpus, CoreKind kind, const CpuSet& left) const {
  return {caches_.excess(cpus, kind), sockets_.excess(cpus, kind), caches_.count_beside(cpus, left),
          left.size()};
}

void Meter::let_pass(Milliseconds time) {
  const auto length = static_cast<double>(time);
  span_ += time;
  thread_time_ += length * static_cast<double>(held_threads_);
  socket_time_ += length * static_cast<double>(sockets_.awake());
  die_time_ += length * static_cast<double>(dies_.awake());
}

void Meter::add_jobs(int host, const CpuSet& cpus, int change) {
  held_threads_ += change * cpus.size();
  sockets_.add_jobs(host, cpus, change);
  dies_.add_jobs(host, cpus, change);
}

void Meter::report(Outcome& outcome) const {
  const auto span = static_cast<double>(std::max<Milliseconds>(span_, 1));
  outcome.span = span_;
  outcome.utilisation = thread_time_ / span / std::max(static_cast<double>(all_threads_), 1.0);
  outcome.sockets = sockets_.in_cluster();
  outcome.sockets_awake = socket_time_ / span;
  outcome.dies = dies_.in_cluster();
  outcome.dies_awake = die_time_ / span;
}

}  // namespace bindd
