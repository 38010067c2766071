#include "agent/discovery/hwloc_reader.h"

#include <algorithm>

#include "agent/base/text.h"

namespace bindd {
namespace {

using Blueprint = Topology::Blueprint;

char letter_of(hwloc_obj_type_t type) {
  switch (type) {
    case HWLOC_OBJ_PACKAGE:
      return 'S';
    case HWLOC_OBJ_L3CACHE:
      return 'X';
    case HWLOC_OBJ_L2CACHE:
      return 'Y';
    case HWLOC_OBJ_CORE:
      return 'C';
    default:
      return 0;
  }
}

class TreeReader {
 public:
  TreeReader(hwloc_topology_t host, Blueprint& blueprint) : host_(host), blueprint_(blueprint) {
    for (const MemoryNode& node : blueprint.memory) {
      if (node.has_memory && node.kind != "GPUMemory") local_memory_.insert(node.id);
    }
  }

  // Returns whether it wrote an N for the object or for something in it.
  bool read(hwloc_obj_t object, bool in_core) {
    const int first = position();
    char letter = letter_of(object->type);
    if (object->type == HWLOC_OBJ_PU) {
      blueprint_.cpu_order.push_back(static_cast<int>(object->os_index));
      if (!in_core) letter = 'C';
    }
    bool has_numa = false;
    for (hwloc_obj_t child = object->first_child; child != nullptr; child = child->next_sibling) {
      has_numa |= read(child, in_core || letter == 'C');
    }
    if (position() == first) return false;
    if (letter != 0) blueprint_.units.push_back({letter, -1, first, position()});
    if (object->type == HWLOC_OBJ_DIE) blueprint_.dies.push_back(to_cpus(host_, object->cpuset));
    if (has_numa || !has_local_memory(object)) return has_numa;
    blueprint_.units.push_back({'N', -1, first, position()});
    return true;
  }

 private:
  int position() const { return static_cast<int>(blueprint_.cpu_order.size()); }

  // A node may hang below a memory-side cache.
  bool has_local_memory(hwloc_obj_t object) const {
    for (hwloc_obj_t child = object->memory_first_child; child != nullptr;
         child = child->next_sibling) {
      const bool is_node = child->type == HWLOC_OBJ_NUMANODE;
      if (is_node ? local_memory_.contains(static_cast<int>(child->os_index))
                  : has_local_memory(child)) {
        return true;
      }
    }
    return false;
  }

  hwloc_topology_t host_;
  Blueprint& blueprint_;
  CpuSet local_memory_;
};

// A file can say anything, and numbers index arrays from here on.
Result<> check_numbers(hwloc_topology_t host, hwloc_obj_type_t type, std::string_view name) {
  CpuSet seen;
  for (hwloc_obj_t object : objects_of(host, type)) {
    const int number = static_cast<int>(object->os_index);
    if (object->os_index > CpuSet::kLargestParsed || seen.contains(number)) {
      return invalid(
          fmt::format("the number of {} {} is missing, repeated or too large", name, number));
    }
    seen.insert(number);
  }
  return Done{};
}

}  // namespace

CpuSet to_cpus(hwloc_topology_t host, hwloc_const_cpuset_t set) {
  CpuSet cpus;
  if (set == nullptr) return cpus;
  const hwloc_const_cpuset_t present = hwloc_topology_get_topology_cpuset(host);
  const int last = std::min(hwloc_bitmap_last(present), CpuSet::kLargestParsed);
  for (int cpu = hwloc_bitmap_first(set); cpu >= 0 && cpu <= last;
       cpu = hwloc_bitmap_next(set, cpu)) {
    if (hwloc_bitmap_isset(present, cpu) != 0) cpus.insert(cpu);
  }
  return cpus;
}

std::vector<hwloc_obj_t> objects_of(hwloc_topology_t host, hwloc_obj_type_t type) {
  std::vector<hwloc_obj_t> objects;
  for (hwloc_obj_t object = nullptr;
       (object = hwloc_get_next_obj_by_type(host, type, object)) != nullptr;) {
    objects.push_back(object);
  }
  return objects;
}

Result<std::shared_ptr<const Topology>> read_topology(hwloc_topology_t host, bool is_this_host) {
  BINDD_TRY(check_numbers(host, HWLOC_OBJ_PU, "CPU"));
  BINDD_TRY(check_numbers(host, HWLOC_OBJ_NUMANODE, "NUMA node"));
  Blueprint blueprint{.memory = read_memory(host), .devices = read_devices(host, is_this_host)};
  TreeReader(host, blueprint).read(hwloc_get_root_obj(host), false);
  if (blueprint.cpu_order.empty() || blueprint.cpu_order.size() > kMaxThreads) {
    return invalid(fmt::format("a host has 1 to {} threads, and this host has {}", kMaxThreads,
                               blueprint.cpu_order.size()));
  }
  const CpuSet efficient = read_efficiency_cpus(host);
  for (Topology::Node& unit : blueprint.units) {
    if (unit.letter == 'C' && efficient.contains(blueprint.cpu_order[unit.first]))
      unit.letter = 'E';
  }
  arrange_units(blueprint.units);
  return std::make_shared<const Topology>(std::move(blueprint));
}

}  // namespace bindd
