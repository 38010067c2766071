#include "agent/service/answers.h"

#include <algorithm>

#include "agent/placement/fit.h"
#include "agent/placement/locality.h"
#include "agent/service/naming.h"
#include "agent/service/reaper.h"

namespace bindd {
namespace {

constexpr Milliseconds kSecond = 1000;

AgentMode mode_of(const Config& config) {
  if (!config.enabled) return AgentMode::kDisabled;
  return config.observe ? AgentMode::kObserving : AgentMode::kEnforcing;
}

DeviceInfo describe(const Device& device) {
  return {device.kind, device.pci, device.names, device.cpus};
}

GrantState held_or_running(const Ledger& ledger, ProcessTracker& tracker, GrantNumber grant) {
  return tree_has_processes(ledger, tracker, grant) ? GrantState::kRunning : GrantState::kHeld;
}

}  // namespace

HostDescription describe_topology(const Topology& topology) {
  HostDescription host{topology.to_string(),
                       {topology.cpu_order().begin(), topology.cpu_order().end()}};
  for (const Topology::Node& node : topology.nodes())
    host.nodes.push_back({{node.letter}, node.parent, node.first, node.end});
  for (const MemoryNode& node : topology.memory())
    host.memory.push_back({node.id, node.cpus, static_cast<int64_t>(node.bytes), node.kind});
  for (const Device& device : topology.devices()) host.devices.push_back(describe(device));
  return host;
}

std::vector<const Binding*> overrunning(const Ledger& ledger, const Reservation& reservation) {
  std::vector<const Binding*> jobs = ledger.holders_below(kNoGrant);
  std::erase_if(jobs, [&](const Binding* job) {
    return job->reservation == reservation.grant || !job->cpus().intersects(reservation.cpus());
  });
  return jobs;
}

Placement Answers::placement(const Holding& holding) const {
  const Topology& topology = site_.topology();
  const Allocation& allocation = holding.allocation;
  Placement placed{.cpus = allocation.cpus,
                   .mems = allocation.mems,
                   .topology = topology.to_string(allocation.cpus),
                   .binding = binding_word(holding.request()),
                   .relaxed = allocation.relaxed,
                   .changed = holding.spec->changed};
  for (const Resources& slot : allocation.slots) placed.slots.push_back(slot.cpus);
  if (holding.request().instance == Instance::kPe)
    placed.pairs = topology.socket_core_pairs(allocation.cpus);
  return placed;
}

Placement Answers::placement(const Binding& binding) const {
  Placement placed = placement(static_cast<const Holding&>(binding));
  if (const Holding* above = ledger_.find_holding(binding.drawn_from()))
    placed.parent = above->key.id;
  placed.unbound = binding.unbound.to_string();
  placed.unbound_cause = binding.unbound.cause;
  return placed;
}

Grant Answers::common_keys(const Holding& holding, Placement placed) const {
  Grant grant{std::move(placed), holding.key.id, holding.grant, holding.request().instance};
  grant.uid = holding.owner;
  grant.creator = holding.key.creator;
  grant.source = holding.key.source;

  const CpuSet offline = holding.cpus() - site_.online();
  if (!offline.empty()) grant.warnings.push_back(fmt::format("CPU {} is offline", offline));
  if (const CpuSet kept = (holding.cpus() & site_.withheld()) - offline; !kept.empty()) {
    grant.warnings.push_back(fmt::format(
        "CPU {} is {}", kept, site_.state().isolated.contains(kept) ? "isolated" : "reserved"));
  }
  return grant;
}

Grant Answers::grant(const Binding& binding, ProcessTracker& tracker) const {
  Grant grant = common_keys(binding, placement(binding));
  grant.state = binding.is_lingering()   ? GrantState::kLingering
                : binding.is_suspended() ? GrantState::kSuspended
                                         : held_or_running(ledger_, tracker, binding.grant);
  grant.parent_grant = binding.drawn_from();

  const Presence& presence = binding.presence;
  grant.enforcement = presence.enforcement;
  grant.cgroup = presence.cgroup.directory;
  for (const ProcessId& process : presence.processes) grant.pids.push_back(process.pid);
  if (!presence.warning.empty()) grant.warnings.insert(grant.warnings.begin(), presence.warning);
  if (!binding.is_suspended()) add_overlaps(grant, binding);

  grant.since = now_.wall_at(binding.since) / kSecond;
  if (binding.walltime_ends) grant.ends = now_.wall_at(*binding.walltime_ends) / kSecond;
  if (const auto& expires = binding.lifetime.expires) {
    grant.ends = std::min(grant.ends.value_or(INT64_MAX),
                          (now_.wall + *expires - now_.since_boot) / kSecond);
  }
  return grant;
}

void Answers::add_overlaps(Grant& grant, const Binding& binding) const {
  for (const auto& [number, reservation] : ledger_.reservations()) {
    if (binding.parent == kNoGrant && number != binding.reservation &&
        reservation.has_begun(now_) && reservation.cpus().intersects(binding.cpus())) {
      grant.warnings.push_back("it overruns into " + name_of(reservation));
    }
  }
  if (!ledger_.has_overlap_below(binding.parent)) return;
  for (const Binding* sibling : ledger_.holders_below(binding.parent)) {
    if (sibling != &binding && sibling->cpus().intersects(binding.cpus()))
      grant.overlaps.push_back(sibling->key.id);
  }
}

Grant Answers::grant(const Reservation& reservation, ProcessTracker& tracker) const {
  Grant grant = common_keys(reservation, placement(reservation));
  grant.state = held_or_running(ledger_, tracker, reservation.grant);
  grant.since = reservation.since.wall / kSecond;
  grant.from = format_time(reservation.period.from);
  grant.until = format_time(reservation.period.until);
  grant.active = reservation.has_begun(now_);
  grant.users = reservation.users;
  if (!reservation.has_begun(now_)) return grant;
  for (const Binding* job : overrunning(ledger_, reservation)) {
    grant.warnings.push_back(
        fmt::format("{} overruns on CPU {}", name_of(*job), job->cpus() & reservation.cpus()));
  }
  return grant;
}

void Answers::add_memory_policy(Grant& grant, const Holding& holding,
                                std::optional<int> slot) const {
  const MemoryMode mode = holding.request().memory;
  if (mode == MemoryMode::kNone || !grant.is_bound()) return;
  // Of a set that a scheduler chose, the slots may be only a part.
  CpuSet used;
  for (const CpuSet& cpus : grant.slots) used |= cpus;
  if (slot && *slot < std::ssize(grant.slots)) used = grant.slots[*slot];
  grant.memory_policy = mode;
  grant.memory_nodes = memory_policy_nodes(site_.topology(), used, mode);
}

Grant Answers::grant(GrantNumber number, ProcessTracker& tracker, std::optional<int> slot) const {
  const Binding* binding = ledger_.find(number);
  Grant answer =
      binding ? grant(*binding, tracker) : grant(ledger_.reservations().at(number), tracker);
  add_memory_policy(answer, *ledger_.find_holding(number), slot);
  return answer;
}

void Answers::add_detail(Grant& grant, const CpuSet& cpus) const {
  const Topology& topology = site_.topology();
  grant.devices.emplace();
  for (const Device* device : nearest_devices(topology, cpus))
    grant.devices->push_back(describe(*device));
  grant.cores.emplace();
  for (const Topology::Node& node : topology.nodes()) {
    if (level_of(node.letter) != kCore) continue;
    if (CpuSet own = topology.cpus_of(node) & grant.cpus; !own.empty())
      grant.cores->push_back(std::move(own));
  }
}

CpuSet Answers::taken() const {
  CpuSet held = ledger_.held_below(kNoGrant) | site_.state().host.held;
  for (const auto& [grant, reservation] : ledger_.reservations()) {
    if (reservation.has_begun(now_)) held |= reservation.cpus();
  }
  return held;
}

HostFit Answers::fit() const {
  Occupancy occupancy = site_.with_held(taken());
  HostFit fit{.mode = mode_of(site_.config()), .unsplit = unsplit_sizes(occupancy)};
  const auto count_into = [&](Counts& counts) {
    for (const FitMeasure measure : all_measures())
      counts.emplace_back(to_string(measure), count_available(occupancy, measure));
  };
  count_into(fit.available);
  occupancy.release_all();
  count_into(fit.capacity);
  for (const Unit unit : all_units()) {
    const UnitSize size = largest_unit(occupancy, unit);
    fit.unit_cores.emplace_back(to_string(unit), size.cores);
    fit.unit_threads.emplace_back(to_string(unit), size.threads);
  }
  return fit;
}

FreeCpus Answers::free_cpus() const {
  const CpuSet held = taken();
  const Occupancy& occupancy = site_.with_held(held);
  FreeCpus answer{site_.topology().to_string(held), occupancy.free(), site_.withheld()};
  for (const Unit unit : all_units())
    answer.available.emplace_back(to_string(unit), occupancy.available(unit));
  return answer;
}

HostStatus Answers::status(ProcessTracker& tracker) const {
  const Config& config = site_.config();
  HostStatus status{free_cpus()};
  for (const auto& [number, binding] : ledger_.bindings())
    status.jobs.push_back(grant(number, tracker));
  for (const auto& [number, reservation] : ledger_.reservations())
    status.reservations.push_back(grant(number, tracker));
  status.offline = site_.state().offline;
  status.isolated = site_.state().isolated;
  status.reserved = site_.topology().whole_cores(config.reserved_cpus);
  status.now = now_.wall / kSecond;
  status.mode = mode_of(config);
  return status;
}

}  // namespace bindd
