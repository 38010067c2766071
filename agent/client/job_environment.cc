#include "agent/client/job_environment.h"

#include "agent/base/text.h"

namespace bindd {
namespace {

bool is_bound(const json::object& grant) {
  return !text_at(grant, "cpus").empty() && !grant.contains("unbound");
}

std::vector<CpuSet> cpu_sets_at(const json::object& grant, std::string_view key) {
  std::vector<CpuSet> sets;
  if (!is_bound(grant)) return sets;
  for (const json::value& list : array_at(grant, key)) {
    if (!list.is_string()) continue;
    if (Result<CpuSet> cpus = CpuSet::parse(list.get_string())) sets.push_back(*std::move(cpus));
  }
  return sets;
}

std::vector<CpuSet> chosen_slots(const json::object& grant, std::optional<int> slot) {
  std::vector<CpuSet> slots = cpu_sets_at(grant, "slots");
  if (slot && static_cast<size_t>(*slot) < slots.size()) return {slots[*slot]};
  return slots;
}

CpuSet chosen_cpus(const json::object& grant, std::optional<int> slot) {
  if (!is_bound(grant)) return {};
  if (slot) {
    if (auto slots = chosen_slots(grant, slot); slots.size() == 1) return slots.front();
  }
  return cpus_at(grant, "cpus");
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

void add_devices(const json::array& devices, Variables& variables) {
  std::string gpus, nics, infiniband, addresses;
  for (const json::value& entry : devices) {
    if (!entry.is_object()) continue;
    const json::object& device = entry.get_object();
    const std::string_view kind = text_at(device, "kind");
    const std::string_view pci = text_at(device, "pci");
    const json::array& names = array_at(device, "names");
    const bool named = !names.empty() && names.front().is_string();
    std::string& of_its_kind = kind == "gpu" ? gpus : kind == "nic" ? nics : infiniband;
    extend(of_its_kind, ',', named ? std::string_view(names.front().get_string()) : pci);
    if (!pci.empty()) extend(addresses, ',', pci);
  }
  if (!gpus.empty()) variables.emplace_back("BINDD_GPUS", gpus);
  if (!nics.empty()) variables.emplace_back("BINDD_NICS", nics);
  if (!infiniband.empty()) variables.emplace_back("BINDD_INFINIBAND", infiniband);
  if (!addresses.empty()) variables.emplace_back("BINDD_DEVICES", addresses);
}

}  // namespace

Variables job_environment(const json::object& grant, std::optional<int> slot) {
  const bool bound = is_bound(grant);
  const auto if_bound = [&](std::string_view key, std::string_view otherwise) {
    return std::string(bound ? text_at(grant, key) : otherwise);
  };
  const CpuSet cpus = chosen_cpus(grant, slot);
  std::string slots;
  for (const CpuSet& each : cpu_sets_at(grant, "slots")) extend(slots, ';', each.to_string());

  Variables variables = {
      {"BINDD_JOB", std::string(text_at(grant, "job"))},
      {"BINDD_CPUS", cpus.to_string()},
      {"BINDD_MEMS", if_bound("mems", "")},
      {"BINDD_TOPOLOGY", if_bound("topology", "")},
      {"BINDD_SLOTS", slots},
      {"SGE_BINDING_INSTANCE", if_bound("instance", "NONE")},
      {"SGE_BINDING_TOPOLOGY", if_bound("topology", "NONE")},
      {"SGE_BINDING_CPUSET", cpus.to_mask()},
  };
  if (!bound) return variables;
  if (slot) variables.emplace_back("BINDD_SLOT", fmt::to_string(*slot));
  if (grant.contains("pairs")) variables.emplace_back("BINDD_PAIRS", text_at(grant, "pairs"));
  add_devices(array_at(grant, "devices"), variables);
  return variables;
}

// Open MPI binds ranks to the host's first cores, whatever its own mask. Told not to bind, it lets
// them inherit that mask. Its CPU-list settings would do too, but they count relative to an
// enclosing cpuset and are forwarded to other hosts, where they mean other jobs' cores.
Variables launcher_defaults(const json::object& grant) {
  if (!is_bound(grant) || text_at(grant, "enforcement") != "affinity") return {};
  return {
      {"OMPI_MCA_hwloc_base_binding_policy", "none"},
      {"PRTE_MCA_hwloc_default_binding_policy", "none"},
  };
}

std::string hydra_binding(const json::object& grant, std::optional<int> slot) {
  std::string ranks;
  for (const CpuSet& cpus : chosen_slots(grant, slot)) extend(ranks, ',', spell_out(cpus, '+'));
  return ranks.empty() ? "none" : "user:" + ranks;
}

std::string omp_places(const json::object& grant, std::optional<int> slot) {
  const CpuSet cpus = chosen_cpus(grant, slot);
  std::string places;
  for (const CpuSet& core : cpu_sets_at(grant, "cores")) {
    if (core.intersects(cpus))
      extend(places, ',', fmt::format("{{{}}}", spell_out(core & cpus, ',')));
  }
  return places.empty() ? "cores" : places;
}

std::vector<CpuSet> cores_of(const json::object& topology) {
  const json::array& cpus = array_at(topology, "cpus");
  std::vector<CpuSet> cores;
  for (const json::value& entry : array_at(topology, "nodes")) {
    const json::object& node = entry.as_object();
    if (text_at(node, "letter") != "C" && text_at(node, "letter") != "E") continue;
    CpuSet& core = cores.emplace_back();
    for (int64_t at = integer_at(node, "first"); at < integer_at(node, "end"); ++at) {
      core.insert(cpus.at(at).to_number<int>());
    }
  }
  return cores;
}

std::string open_mpi_rankfile(const json::object& grant, std::optional<int> slot,
                              std::string_view host, std::span<const CpuSet> visible_cores) {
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
