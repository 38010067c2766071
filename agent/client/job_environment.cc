#include "agent/client/job_environment.h"

#include <algorithm>

#include "agent/base/text.h"

namespace bindd {
namespace {

std::span<const CpuSet> chosen_slots(const Grant& grant, std::optional<int> slot) {
  if (!grant.is_bound()) return {};
  const std::span<const CpuSet> slots = grant.slots;
  return slot && static_cast<size_t>(*slot) < slots.size() ? slots.subspan(*slot, 1) : slots;
}

CpuSet chosen_cpus(const Grant& grant, std::optional<int> slot) {
  if (!grant.is_bound()) return {};
  const std::span<const CpuSet> slots = chosen_slots(grant, slot);
  return slot && slots.size() == 1 ? slots.front() : grant.cpus;
}

CpuSet chosen_mems(const Grant& grant, std::optional<int> slot) {
  if (!grant.is_bound()) return {};
  return slot && grant.layout && *slot < std::ssize(*grant.layout) ? (*grant.layout)[*slot].mems
                                                                   : grant.mems;
}

void extend(std::string& list, char separator, std::string_view item) {
  if (!list.empty()) list += separator;
  list += item;
}

// Every CPU on its own, as neither Hydra nor OpenMP reads the kernel's ranges.
std::string spell_out(const CpuSet& cpus, char separator) {
  std::string list;
  for (const int cpu : cpus) extend(list, separator, fmt::to_string(cpu));
  return list;
}

void add_devices(const std::vector<DeviceInfo>& devices, Variables& variables) {
  std::string gpus, nics, infiniband, addresses;
  for (const auto& [kind, pci, names, cpus, vendor, gpu, fenced] : devices) {
    std::string& of_its_kind = kind == "gpu" ? gpus : kind == "nic" ? nics : infiniband;
    extend(of_its_kind, ',', names.empty() ? pci : names.front());
    if (!pci.empty()) extend(addresses, ',', pci);
  }
  if (!gpus.empty()) variables.emplace_back("BINDD_GPUS", gpus);
  if (!nics.empty()) variables.emplace_back("BINDD_NICS", nics);
  if (!infiniband.empty()) variables.emplace_back("BINDD_INFINIBAND", infiniband);
  if (!addresses.empty()) variables.emplace_back("BINDD_DEVICES", addresses);
}

}  // namespace

Variables job_environment(const Grant& grant, std::optional<int> slot) {
  const bool bound = grant.is_bound();
  const CpuSet cpus = chosen_cpus(grant, slot);
  std::string slots;
  for (const CpuSet& each : chosen_slots(grant, std::nullopt)) extend(slots, ';', each.to_string());

  Variables variables = {
      {"BINDD_JOB", grant.job},
      {"BINDD_CPUS", cpus.to_string()},
      {"BINDD_MEMS", chosen_mems(grant, slot).to_string()},
      {"BINDD_TOPOLOGY", bound ? grant.topology : ""},
      {"BINDD_SLOTS", slots},
      {"SGE_BINDING_INSTANCE", std::string(bound ? to_string(grant.instance) : "NONE")},
      {"SGE_BINDING_TOPOLOGY", bound ? grant.topology : "NONE"},
      {"SGE_BINDING_CPUSET", cpus.to_mask()},
  };
  if (grant.cpus.empty() && grant.devices) add_devices(*grant.devices, variables);
  if (!bound) return variables;
  variables.emplace_back("BINDD_CORES", fmt::to_string(count_cores(grant, slot)));
  if (slot) variables.emplace_back("BINDD_SLOT", fmt::to_string(*slot));
  if (grant.pairs) variables.emplace_back("BINDD_PAIRS", *grant.pairs);
  if (grant.devices) add_devices(*grant.devices, variables);
  return variables;
}

// Open MPI binds ranks to the host's first cores, whatever its own mask. Told not to bind, it lets
// them inherit that mask. Its CPU-list settings would do too, but they count relative to an
// enclosing cpuset and are forwarded to other hosts, where they mean other jobs' cores.
Variables launcher_defaults(const Grant& grant) {
  if (!grant.is_bound() || grant.enforcement != Enforcement::kAffinity) return {};
  return {
      {"OMPI_MCA_hwloc_base_binding_policy", "none"},
      {"PRTE_MCA_hwloc_default_binding_policy", "none"},
  };
}

std::string hydra_binding(const Grant& grant, std::optional<int> slot) {
  std::string ranks;
  for (const CpuSet& cpus : chosen_slots(grant, slot)) extend(ranks, ',', spell_out(cpus, '+'));
  return ranks.empty() ? "none" : "user:" + ranks;
}

std::string omp_places(const Grant& grant, std::optional<int> slot) {
  const CpuSet cpus = chosen_cpus(grant, slot);
  std::string places;
  for (const CpuSet& core : grant.cores.value_or(std::vector<CpuSet>())) {
    if (core.intersects(cpus))
      extend(places, ',', fmt::format("{{{}}}", spell_out(core & cpus, ',')));
  }
  return places.empty() ? "cores" : places;
}

int count_cores(const Grant& grant, std::optional<int> slot) {
  if (grant.cores) {
    const CpuSet cpus = chosen_cpus(grant, slot);
    return static_cast<int>(std::ranges::count_if(
        *grant.cores, [&](const CpuSet& core) { return core.intersects(cpus); }));
  }
  // In its string, a core is lowercase or has a lowercase thread.
  int cores = 0;
  bool counted = false;
  for (const char letter : grant.topology) {
    if (uppercase(letter) != 'T') counted = false;
    if (level_of(letter) <= kCore && is_lowercase(letter) && !std::exchange(counted, true)) ++cores;
  }
  return cores;
}

std::vector<CpuSet> units_of(const HostDescription& host, std::string_view letters) {
  std::vector<CpuSet> units;
  for (const NodeInfo& node : host.nodes) {
    if (letters.find(node.letter) == std::string_view::npos) continue;
    CpuSet& unit = units.emplace_back();
    for (int at = node.first; at < node.end; ++at) unit.insert(host.cpus.at(at));
  }
  return units;
}

std::string open_mpi_rankfile(const Grant& grant, std::optional<int> slot, std::string_view host,
                              std::span<const CpuSet> visible_cores) {
  std::string lines;
  int rank = 0;
  for (const CpuSet& cpus : chosen_slots(grant, slot)) {
    CpuSet numbers;
    for (size_t number = 0; number < visible_cores.size(); ++number) {
      if (visible_cores[number].intersects(cpus)) numbers.insert(static_cast<int>(number));
    }
    lines += fmt::format("rank {}={} slot={}\n", rank++, host, numbers);
  }
  return lines;
}

}  // namespace bindd
