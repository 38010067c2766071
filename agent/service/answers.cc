#include "agent/service/answers.h"

#include <algorithm>
#include <array>

#include "agent/base/text.h"
#include "agent/placement/locality.h"
#include "agent/service/naming.h"

namespace bindd {
namespace {

constexpr std::array<std::string_view, 3> kInstanceNames = {"set", "env", "pe"};
constexpr std::array<std::string_view, 4> kMemoryNames = {"none", "preferred", "interleave",
                                                          "local"};

json::object describe(const Device& device) {
  return {{"kind", device.kind},
          {"pci", device.pci},
          {"names", to_json(device.names)},
          {"cpus", device.cpus.to_string()}};
}

void add_if_any(json::object& answer, std::string_view key, std::span<const std::string> texts) {
  if (!texts.empty()) answer[key] = to_json(texts);
}

void add_if_any(json::object& answer, std::string_view key, const std::string& text) {
  if (!text.empty()) answer[key] = is_utf8(text) ? text : printable(text);
}

}  // namespace

json::object describe_topology(const Topology& topology) {
  json::array nodes;
  for (const Topology::Node& node : topology.nodes()) {
    nodes.push_back(json::object{{"letter", std::string_view(&node.letter, 1)},
                                 {"parent", node.parent},
                                 {"first", node.first},
                                 {"end", node.end}});
  }
  json::array memory;
  for (const MemoryNode& node : topology.memory()) {
    memory.push_back(json::object{{"id", node.id},
                                  {"cpus", node.cpus.to_string()},
                                  {"bytes", node.bytes},
                                  {"kind", node.kind}});
  }
  json::array devices;
  for (const Device& device : topology.devices()) devices.push_back(describe(device));

  json::object answer;
  answer["topology"] = topology.to_string();
  answer["cpus"] = json::array(topology.cpu_order().begin(), topology.cpu_order().end());
  answer["nodes"] = std::move(nodes);
  answer["memory"] = std::move(memory);
  answer["devices"] = std::move(devices);
  return answer;
}

json::object Answers::placement(const Binding& binding) const {
  const Topology& topology = site_.topology();
  const Request request = *binding.request.checked();
  json::object answer(20);
  answer["cpus"] = binding.cpus.to_string();
  answer["slots"] = to_json(binding.slots);
  answer["mems"] = memory_nodes_of(topology, binding.cpus).to_string();
  answer["topology"] = topology.to_string(binding.cpus);
  answer["binding"] = binding_word(request);
  if (binding.parent != kNoParent) answer["parent"] = ledger_.at(binding.parent).key.id;
  add_if_any(answer, "relaxed", binding.relaxed);
  add_if_any(answer, "changed", binding.changed);
  add_if_any(answer, "unbound", binding.unbound);
  if (request.instance == Instance::kPe) answer["pairs"] = topology.socket_core_pairs(binding.cpus);
  if (binding.grant == 0) return answer;

  answer["instance"] = kInstanceNames.at(static_cast<size_t>(request.instance));
  if (request.memory != MemoryMode::kNone && binding.is_bound()) {
    answer["memory_policy"] = kMemoryNames.at(static_cast<size_t>(request.memory));
    // Of a set that a scheduler chose, the slots may be only a part.
    CpuSet used;
    for (const CpuSet& slot : binding.slots) used |= slot;
    answer["memory_nodes"] = memory_policy_nodes(topology, used, request.memory).to_string();
  }
  return answer;
}

json::object Answers::grant(const Binding& binding) const {
  json::object answer(24);
  answer["job"] = binding.key.id;
  answer["grant"] = binding.grant;
  for (auto& entry : placement(binding)) answer.emplace(entry.key(), std::move(entry.value()));
  answer["state"] = state_of(binding);
  answer["enforcement"] = to_string(binding.enforcement);
  answer["uid"] = binding.owner;
  answer["creator"] = binding.key.creator;
  if (binding.parent != kNoParent) answer["parent_grant"] = binding.parent;
  add_if_any(answer, "source", binding.key.source);
  add_if_any(answer, "warnings", warnings_for(binding));
  add_if_any(answer, "overlaps", overlapping(binding));
  add_if_any(answer, "cgroup", binding.foothold.cgroup);
  if (!binding.foothold.processes.empty()) {
    json::array& pids = answer["pids"].emplace_array();
    for (const ProcessId& process : binding.foothold.processes) pids.push_back(process.pid);
  }
  add_times(answer, binding);
  return answer;
}

void Answers::add_times(json::object& answer, const Binding& binding) const {
  answer["since"] = binding.since / 1000;
  std::optional<Milliseconds> ends = binding.walltime_ends;
  if (binding.expires) {
    const Milliseconds expires = now_.wall + *binding.expires - now_.since_boot;
    ends = std::min(ends.value_or(expires), expires);
  }
  if (ends) answer["ends"] = *ends / 1000;
  if (const std::optional<Reservation>& period = binding.reservation) {
    answer["from"] = format_time(period->from);
    answer["until"] = format_time(period->until);
    answer["active"] = is_active(binding);
    answer["users"] = json::array(period->users.begin(), period->users.end());
  }
}

json::object Answers::detailed_grant(const Binding& binding, const CpuSet& cpus) const {
  const Topology& topology = site_.topology();
  json::object answer = grant(binding);
  json::array devices;
  for (const Device* device : nearest_devices(topology, cpus)) devices.push_back(describe(*device));
  answer["devices"] = std::move(devices);
  std::vector<CpuSet> cores;
  for (const Topology::Node& node : topology.nodes()) {
    if (node.letter != 'C' && node.letter != 'E') continue;
    if (CpuSet own = topology.cpus_of(node) & binding.cpus; !own.empty()) cores.push_back(own);
  }
  answer["cores"] = to_json(cores);
  return answer;
}

bool Answers::is_active(const Binding& reservation) const {
  return reservation.reservation->from <= now_.wall;
}

std::string_view Answers::state_of(const Binding& binding) const {
  if (binding.ended) return "lingering";
  if (binding.suspended_at) return "suspended";
  return keeper_.has_processes(binding.grant) ? "running" : "held";
}

std::vector<const Binding*> Answers::overrunning(const Binding& reservation) const {
  if (!is_active(reservation)) return {};
  std::vector<const Binding*> jobs = ledger_.holders_on(kNoParent);
  std::erase_if(jobs, [&](const Binding* job) {
    return job->parent == reservation.grant || !job->cpus.intersects(reservation.cpus);
  });
  return jobs;
}

std::vector<std::string> Answers::warnings_for(const Binding& binding) const {
  std::vector<std::string> warnings;
  if (!binding.warning.empty()) warnings.push_back(binding.warning);
  const CpuSet offline = binding.cpus - site_.online();
  if (!offline.empty()) warnings.push_back(fmt::format("CPU {} is offline", offline));
  if (const CpuSet kept = (binding.cpus & site_.withheld()) - offline; !kept.empty()) {
    const bool isolated = site_.state().isolated.contains(kept);
    warnings.push_back(fmt::format("CPU {}{}", kept, isolated ? " is isolated" : " is reserved"));
  }

  if (binding.reservation) {
    for (const Binding* job : overrunning(binding)) {
      warnings.push_back(
          fmt::format("{} overruns on CPU {}", name_of(*job), job->cpus & binding.cpus));
    }
  } else if (binding.holds_cpus() && ledger_.level_below(binding.parent) == kNoParent) {
    for (const GrantNumber grant : ledger_.reservations()) {
      const Binding& other = ledger_.at(grant);
      if (grant != binding.parent && is_active(other) && other.cpus.intersects(binding.cpus)) {
        warnings.push_back("it overruns into " + name_of(other));
      }
    }
  }
  return warnings;
}

std::vector<std::string> Answers::overlapping(const Binding& binding) const {
  std::vector<std::string> ids;
  if (!binding.holds_cpus() || !ledger_.has_overlap_on(ledger_.level_below(binding.parent)))
    return ids;
  for (const Binding* other : ledger_.holders_on(ledger_.level_below(binding.parent))) {
    if (other != &binding && other->cpus.intersects(binding.cpus)) ids.push_back(other->key.id);
  }
  return ids;
}

json::object Answers::map() const {
  CpuSet held = ledger_.held_on(kNoParent) | site_.state().host.held;
  for (const GrantNumber grant : ledger_.reservations()) {
    if (is_active(ledger_.at(grant))) held |= ledger_.at(grant).cpus;
  }
  const Occupancy& occupancy = site_.with_held(held);
  json::object available;
  for (const Unit unit : all_units()) available[to_string(unit)] = occupancy.available(unit);
  return {{"topology", site_.topology().to_string(held)},
          {"free", occupancy.free().to_string()},
          {"withheld", site_.withheld().to_string()},
          {"available", available}};
}

json::object Answers::status() const {
  json::array jobs;
  json::array reservations;
  for (const auto& [number, binding] : ledger_.bindings()) {
    (binding.reservation ? reservations : jobs).push_back(grant(binding));
  }
  const Config& config = site_.config();
  json::object answer = map();
  answer["jobs"] = std::move(jobs);
  answer["reservations"] = std::move(reservations);
  answer["offline"] = site_.state().offline.to_string();
  answer["isolated"] = site_.state().isolated.to_string();
  answer["reserved"] = site_.topology().whole_cores(config.reserved_cpus).to_string();
  answer["now"] = now_.wall / 1000;
  answer["mode"] = "enforcing";
  if (config.observe) answer["mode"] = "observing";
  if (!config.enabled) answer["mode"] = "disabled";
  answer["enforcement"] = to_string(keeper_.controller().strongest());
  return answer;
}

}  // namespace bindd
