#include "agent/service/report/answers.h"

#include <algorithm>

#include "agent/enforce/usage.h"
#include "agent/placement/devices/layout.h"
#include "agent/placement/fit.h"
#include "agent/service/admit/naming.h"
#include "agent/service/plan/gpu_access.h"
#include "agent/service/plan/pool.h"
#include "agent/service/reaper.h"

namespace bindd {
namespace {

constexpr Milliseconds kSecond = 1000;

AgentMode mode_of(const Config& config) {
  if (!config.enabled) return AgentMode::kDisabled;
  return config.observe ? AgentMode::kObserving : AgentMode::kEnforcing;
}

DeviceInfo describe(const Device& device) {
  return {device.kind, device.pci,    device.names,
          device.cpus, device.vendor, device.gpu < 0 ? std::nullopt : std::optional(device.gpu)};
}

// One that the host has lost goes by its address.
std::vector<std::string> gpu_names(const Topology& topology, GpuIds gpus) {
  for (std::string& gpu : gpus) {
    for (const int number : gpu_numbers(topology, {gpu})) gpu = topology.gpu(number).names.front();
  }
  return gpus;
}

GpuSet grantable_gpus(const Site& site, const Resources& held) {
  return site.topology().gpus() - site.withheld_gpus() - gpu_numbers(site.topology(), held.gpus);
}

// The GPUs that a slot holds, or else that -bnear names for it.
GpuSet gpus_of_slot(const Topology& topology, const Holding& holding,
                    std::span<const Resources> slots, int slot) {
  if (!slots[slot].gpus.empty()) return gpu_numbers(topology, slots[slot].gpus);
  return gpus_named_for(topology, holding.request(), slot, static_cast<int>(slots.size()));
}

// A slot that the holding lacks, as under -btype host, stands for the whole holding.
std::pair<std::span<const Resources>, int> slots_around(const Holding& holding,
                                                        std::optional<int> slot) {
  if (slot && *slot < std::ssize(holding.allocation.slots))
    return {holding.allocation.slots, *slot};
  return {{static_cast<const Resources*>(&holding.allocation), 1}, 0};
}

std::vector<SlotPlace> places_of(const Topology& topology, const Holding& holding,
                                 std::span<const Resources> slots) {
  std::vector<SlotPlace> places;
  places.reserve(slots.size());
  for (int slot = 0; slot < std::ssize(slots); ++slot)
    places.push_back({slots[slot].cpus, gpus_of_slot(topology, holding, slots, slot)});
  return places;
}

std::vector<SlotLayout> layout_of(const Site& site, const Holding& holding, Moment now) {
  const Topology& topology = site.topology();
  const std::vector<Resources>& slots = holding.allocation.slots;
  const std::vector<SlotPlace> places = places_of(topology, holding, slots);
  const std::vector<Devices> adapters =
      deal_adapters(topology, site.working_adapters(holding.since, now), places);
  std::vector<SlotLayout> layout;
  layout.reserve(slots.size());
  for (size_t i = 0; i < slots.size(); ++i) {
    SlotLayout& slot = layout.emplace_back(SlotLayout{slots[i].cpus, slots[i].mems});
    for (const int gpu : places[i].gpus) slot.gpus.push_back(topology.gpu(gpu).names.front());
    for (const Device* adapter : adapters[i]) slot.nics.push_back(adapter->names.front());
  }
  return layout;
}

// For each slot, its best adapters of each kind.
std::vector<std::vector<size_t>> adapters_of(const Site& site, const Holding& holding,
                                             std::span<const Resources> slots, Moment now) {
  const Topology& topology = site.topology();
  const std::vector<SlotPlace> places = places_of(topology, holding, slots);
  std::vector<std::vector<size_t>> indexes(slots.size());
  for (const char* kind : {"nic", "infiniband"}) {
    Devices adapters = site.working_adapters(holding.since, now);
    std::erase_if(adapters, [&](const Device* adapter) { return adapter->kind != kind; });
    for (size_t slot = 0; const Devices& dealt : deal_adapters(topology, adapters, places)) {
      for (const Device* adapter : dealt)
        indexes[slot].push_back(adapter - topology.devices().data());
      ++slot;
    }
  }
  return indexes;
}

std::vector<DeviceInfo> describe(const Topology& topology, const GpuSet& gpus,
                                 std::span<const size_t> adapters) {
  std::vector<DeviceInfo> devices;
  for (const int gpu : gpus) devices.push_back(describe(topology.gpu(gpu)));
  for (const size_t index : adapters) {
    if (index < topology.devices().size()) devices.push_back(describe(topology.devices()[index]));
  }
  return devices;
}

// Of each core that has some of `cpus`, those. From left to right.
std::vector<CpuSet> cores_of(const Topology& topology, const CpuSet& cpus) {
  CpuSet positions;
  for (const int cpu : cpus& topology.cpus()) positions.insert(topology.position_of(cpu));
  std::vector<CpuSet> cores;
  for (int end = 0; const int position : positions) {
    if (position >= end) cores.emplace_back();
    end = topology.core_at(position).end;
    cores.back().insert(topology.cpu_order()[position]);
  }
  return cores;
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
  host.devices = describe_devices(topology);
  return host;
}

std::vector<DeviceInfo> describe_devices(const Topology& topology) {
  std::vector<DeviceInfo> devices;
  for (const Device& device : topology.devices()) devices.push_back(describe(device));
  return devices;
}

std::vector<const Binding*> overrunning(const Ledger& ledger, const Reservation& reservation) {
  std::vector<const Binding*> jobs = ledger.holders_below(kNoGrant);
  std::erase_if(jobs, [&](const Binding* job) {
    return job->reservation == reservation.grant ||
           !overlap(job->allocation, reservation.allocation);
  });
  return jobs;
}

Placement Answers::placement(const Holding& holding) const {
  const Topology& topology = site_.topology();
  const Allocation& allocation = holding.allocation;
  Placement placed{.cpus = allocation.cpus,
                   .mems = allocation.mems,
                   .topology = spells_topology_ ? topology.to_string(allocation.cpus) : "",
                   .binding = binding_word(holding.request()),
                   .relaxed = allocation.relaxed,
                   .changed = holding.spec->changed};
  if (holding.request().instance == Instance::kPe)
    placed.pairs = topology.socket_core_pairs(allocation.cpus);
  placed.gpus = gpu_names(topology, allocation.gpus);
  placed.mem_bytes = allocation.memory;
  if (!lists_slots_) return placed;
  for (const Resources& slot : allocation.slots) {
    if (!allocation.cpus.empty()) placed.slots.push_back(slot.cpus);
  }
  if (!allocation.gpus.empty()) placed.layout = layout_of(site_, holding, now_);
  return placed;
}

Placement Answers::preview(const Binding& binding) const {
  Placement placed = placement(binding);
  if (!placed.layout) placed.layout = layout_of(site_, binding, now_);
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

Grant Answers::common_keys(const Holding& holding, Placement&& placed) const {
  Grant grant{std::move(placed), holding.key.id, holding.grant, holding.request().instance};
  grant.uid = holding.owner;
  grant.creator = holding.key.creator;
  grant.source = holding.key.source;

  const CpuSet offline = holding.cpus() - site_.online();
  if (!offline.empty()) grant.warnings.push_back(cpus_are(offline, "offline"));
  if (const CpuSet kept = (holding.cpus() & site_.withheld()) - offline; !kept.empty()) {
    grant.warnings.push_back(
        cpus_are(kept, site_.state().isolated.contains(kept) ? "isolated" : "reserved"));
  }
  if (gpu_numbers(site_.topology(), holding.gpus()).size() < std::ssize(holding.gpus())) {
    grant.warnings.emplace_back("the host has lost one of the job's GPUs");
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
  grant.gpu_enforcement = gpu_enforcement_of(ledger_, binding);
  grant.cgroup = presence.cgroup.directory;
  if (lists_slots_) {
    for (const ProcessId& process : presence.processes) grant.pids.push_back(process.pid);
  }
  if (!presence.warning.empty()) grant.warnings.insert(grant.warnings.begin(), presence.warning);
  if (grant.mem_bytes > 0 && presence.enforcement != Enforcement::kNone &&
      memory_use_of(grant.cgroup).limit > grant.mem_bytes) {
    grant.warnings.emplace_back(
        "the job's memory is held but not limited: a limit needs a cgroup of the job's own, with "
        "the memory controller of cgroup v2");
  }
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
        reservation.has_begun(now_) && overlap(reservation.allocation, binding.allocation)) {
      grant.warnings.push_back("the job overruns into " + name_of(reservation));
    }
  }
  for (const Binding* sibling : ledger_.overlapping(binding)) {
    if (sibling->cpus().intersects(binding.cpus())) grant.overlaps.push_back(sibling->key.id);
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
        fmt::format("{} overruns on {}", name_of(*job),
                    bindd::describe(job->allocation & reservation.allocation, site_.topology())));
  }
  return grant;
}

void Answers::add_memory_policy(Grant& grant, const Holding& holding,
                                std::optional<int> slot) const {
  const MemoryMode mode = holding.request().memory;
  if (mode == MemoryMode::kNone || !grant.is_bound()) return;
  const std::vector<Resources>& slots = holding.allocation.slots;
  const bool of_slot = slot && *slot < std::ssize(slots);
  // Of a set that a scheduler chose, the slots may be only a part.
  CpuSet used;
  for (const Resources& each : of_slot ? std::span(slots).subspan(*slot, 1) : std::span(slots))
    used |= each.cpus;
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

void Answers::add_detail(Grant& grant, std::optional<int> slot) const {
  const Topology& topology = site_.topology();
  const Holding& holding = *ledger_.find_holding(grant.grant);
  if (slot && !grant.layout) grant.layout = layout_of(site_, holding, now_);
  add_gpus(grant);
  grant.cores = cores_of(topology, grant.cpus);
  grant.devices.emplace();
  const auto [slots, own] = slots_around(holding, slot);
  if (holding.cpus().empty()) {
    if (!grant.host_gpus.empty())
      grant.devices = describe(topology, gpu_numbers(topology, slots[own].gpus), {});
    return;
  }
  GpuSet gpus = gpus_of_slot(topology, holding, slots, own);
  if (gpus.empty() && holding.gpus().empty()) {
    const GpuSet in_sight = holding.spec->visible_gpus.value_or(topology.gpus()) &
                            holding.spec->allowed_gpus.value_or(topology.gpus()) & topology.gpus();
    Devices free;
    for (const int gpu : in_sight - grant.others_gpus) free.push_back(&topology.gpu(gpu));
    gpus = gpus_among(nearest_of(topology, slots[own].cpus, free));
  }
  grant.devices =
      describe(topology, gpus - grant.others_gpus, adapters_of(site_, holding, slots, now_)[own]);
}

Grant Answers::brief_grant(GrantNumber number, ProcessTracker& tracker, int slot,
                           Launches& launches) const {
  const Topology& topology = site_.topology();
  const Binding& binding = ledger_.at(number);
  Answers brief = *this;
  brief.lists_slots_ = binding.cpus().empty();
  Grant answer = brief.grant(number, tracker, slot);
  if (binding.cpus().empty()) {
    add_detail(answer, slot);
    return answer;
  }
  // Under -btype host every rank has the one slot.
  const auto [slots, own] =
      slots_around(binding, std::min<int>(slot, binding.allocation.slots.size() - 1));
  LaunchAnswers& launch = launches[number];
  if (launch.spec != binding.spec || launch.cpus != binding.cpus()) {
    launch = {binding.spec, binding.cpus(), "", adapters_of(site_, binding, slots, now_)};
    for (const Resources& each : slots)
      launch.slot_list += (launch.slot_list.empty() ? "" : ";") + each.cpus.to_string();
  }
  add_gpus(answer);
  answer.slot_list = launch.slot_list;
  answer.mems = slots[own].mems;
  answer.cores = cores_of(topology, slots[own].cpus);
  answer.devices =
      describe(topology, gpus_of_slot(topology, binding, slots, own) - answer.others_gpus,
               launch.adapters[own]);
  answer.layout = {{slots[own].cpus, slots[own].mems, gpu_names(topology, slots[own].gpus)}};
  std::erase_if(launches, [&](const auto& entry) {
    const Binding* each = ledger_.find(entry.first);
    return !each || each->lifetime.awaited.empty();
  });
  return answer;
}

// A job may use its ancestors' GPUs, unless their other children hold them.
GpuSet Answers::gpus_kept_from(const Binding* binding) const {
  const Topology& topology = site_.topology();
  if (!binding) return gpu_numbers(topology, taken().gpus);
  return (gpus_kept_from(ledger_.find(binding->parent)) - gpu_numbers(topology, binding->gpus())) |
         gpu_numbers(topology, ledger_.resources_below(binding->grant).gpus);
}

void Answers::add_gpus(Grant& grant) const {
  const Topology& topology = site_.topology();
  if (topology.gpu_count() == 0) return;
  const Binding* binding = ledger_.find(grant.grant);
  for (const Binding* above = binding; above && grant.given_gpus.empty();
       above = ledger_.find(above->parent)) {
    grant.given_gpus = gpu_numbers(topology, above->spec->given.gpus);
  }
  // A site that does not bind leaves the variables alone too.
  if (!grant.is_bound() && mode_of(site_.config()) != AgentMode::kEnforcing) return;
  if (binding && grant.gpus.empty()) {
    grant.others_gpus = gpus_kept_from(ledger_.find(binding->parent));
    // A scheduler may have given its job a GPU without telling the agent.
    if (grant.source.empty() || !grant.others_gpus.empty())
      grant.others_gpus |= site_.withheld_gpus();
    if (const std::optional<GpuIds> denied = gpus_to_deny(ledger_, site_, *binding))
      grant.denied_gpus = gpu_numbers(topology, *denied) & grant.others_gpus;
  }
  const bool hides_gpus = grant.gpu_enforcement == GpuEnforcement::kCgroup;
  if (grant.gpus.empty() && grant.others_gpus.empty() && !hides_gpus) return;
  for (const int gpu : topology.gpus()) grant.host_gpus.push_back(describe(topology.gpu(gpu)));
}

Resources Answers::taken() const {
  Resources held = ledger_.resources_below(kNoGrant);
  held += site_.held_elsewhere();
  for (const GrantNumber grant : ledger_.suspended_with_memory()) {
    if (const Binding& job = ledger_.at(grant); job.parent == kNoGrant)
      held.memory += job.allocation.memory;
  }
  for (const auto& [grant, reservation] : ledger_.reservations()) {
    if (!reservation.has_begun(now_)) continue;
    held += reservation.allocation;
    // Its jobs' memory is a part of its own.
    for (const GrantNumber job : ledger_.children_of(grant))
      held.memory -= ledger_.at(job).allocation.memory;
  }
  return held;
}

HostFit Answers::fit() const {
  const Resources held = Pool::of_plain_request(ledger_, site_, now_).taken();
  Occupancy occupancy = site_.with_held(held.cpus);
  HostFit fit{.mode = mode_of(site_.config()), .unsplit = unsplit_sizes(occupancy)};
  const auto count_into = [&](Counts& counts) {
    for (const FitMeasure measure : all_measures())
      counts.emplace_back(to_string(measure), count_available(occupancy, measure));
  };
  count_into(fit.available);
  occupancy.release_all();
  count_into(fit.capacity);
  if (const Topology& topology = site_.topology(); topology.gpu_count() > 0) {
    fit.available.emplace_back("GPU", grantable_gpus(site_, held).size());
    fit.capacity.emplace_back("GPU", grantable_gpus(site_, {}).size());
  }
  for (const Unit unit : all_units()) {
    const UnitSize size = largest_unit(occupancy, unit);
    fit.unit_cores.emplace_back(to_string(unit), size.cores);
    fit.unit_threads.emplace_back(to_string(unit), size.threads);
  }
  fit.allow_users = site_.config().allow_users;
  return fit;
}

FreeCpus Answers::free_cpus() const {
  const Resources held = taken();
  const Occupancy& occupancy = site_.with_held(held.cpus);
  FreeCpus answer{site_.topology().to_string(held.cpus), occupancy.free(), site_.withheld()};
  for (const Unit unit : all_units())
    answer.available.emplace_back(to_string(unit), occupancy.available(unit));
  if (const Topology& topology = site_.topology(); topology.gpu_count() > 0) {
    answer.free_gpus = gpu_names(topology, gpu_ids(topology, grantable_gpus(site_, held)));
  }
  if (const Resources all = all_of(site_.topology()); all.memory > 0)
    answer.free_mem_bytes = (all - held).memory;
  return answer;
}

HostStatus Answers::status(ProcessTracker& tracker) const {
  const Config& config = site_.config();
  HostStatus status{free_cpus()};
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
