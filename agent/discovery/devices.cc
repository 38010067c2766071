// Devices and their local CPUs. A GPU is known by its PCI class, so no vendor's library is needed;
// where hwloc has one, it only adds names such as cuda0.
#include <algorithm>
#include <tuple>

#include "agent/base/text.h"
#include "agent/discovery/hwloc_reader.h"

namespace bindd {
namespace {

using Pci = hwloc_obj_attr_u::hwloc_pcidev_attr_s;

bool is_gpu(const Pci& pci) {
  constexpr int kVga = 0x0300, kController3d = 0x0302, kOtherDisplay = 0x0380,
                kAccelerator = 0x1200;
  constexpr int kNvidia = 0x10de, kAmd = 0x1002;
  // Other makers' VGA devices are the consoles of management controllers.
  if (pci.class_id == kVga) return pci.vendor_id == kNvidia || pci.vendor_id == kAmd;
  return pci.class_id == kController3d || pci.class_id == kOtherDisplay ||
         pci.class_id == kAccelerator;
}

std::string kind_of(const Pci& pci) {
  constexpr int kNetwork = 0x02, kInfinibandNetwork = 0x0207, kInfinibandBus = 0x0c06;
  if (is_gpu(pci)) return "gpu";
  if (pci.class_id == kInfinibandNetwork || pci.class_id == kInfinibandBus) return "infiniband";
  return pci.class_id >> 8 == kNetwork ? "nic" : "other";
}

std::string address_of(const Pci& pci) {
  return fmt::format("{:04x}:{:02x}:{:02x}.{:x}", pci.domain, pci.bus, pci.dev, pci.func);
}

CpuSet local_cpus(hwloc_topology_t host, hwloc_obj_t device) {
  // A device may hang below a NUMA node's group that has no CPU.
  for (hwloc_obj_t above = device->parent; above != nullptr; above = above->parent) {
    if (CpuSet cpus = to_cpus(host, above->cpuset); !cpus.empty()) return cpus;
  }
  return {};
}

// An operating system's device gives its name, and may tell more than the PCI class did.
void describe(hwloc_obj_t os_device, Device& device) {
  if (os_device->name != nullptr) device.names.emplace_back(os_device->name);
  if (device.kind == "gpu") return;
  const hwloc_obj_osdev_type_t type = os_device->attr->osdev.type;
  if (type == HWLOC_OBJ_OSDEV_OPENFABRICS) device.kind = "infiniband";
  if (type == HWLOC_OBJ_OSDEV_NETWORK && device.kind == "other") device.kind = "nic";
}

Device read_pci_device(hwloc_topology_t host, hwloc_obj_t object) {
  const Pci& pci = object->attr->pcidev;
  Device device{kind_of(pci), address_of(pci), {}, local_cpus(host, object)};
  for (hwloc_obj_t child = object->io_first_child; child != nullptr; child = child->next_sibling) {
    if (child->type == HWLOC_OBJ_OS_DEVICE) describe(child, device);
  }
  return device;
}

}  // namespace

std::vector<Device> read_devices(hwloc_topology_t host) {
  std::vector<hwloc_obj_t> objects = objects_of(host, HWLOC_OBJ_PCI_DEVICE);
  const auto address = [](hwloc_obj_t object) {
    const Pci& pci = object->attr->pcidev;
    return std::tuple(pci.domain, pci.bus, pci.dev, pci.func);
  };
  std::sort(objects.begin(), objects.end(),
            [&](auto a, auto b) { return address(a) < address(b); });

  std::vector<Device> devices;
  int gpus = 0;
  for (hwloc_obj_t object : objects) {
    Device& device = devices.emplace_back(read_pci_device(host, object));
    if (device.kind == "gpu")
      device.names.insert(device.names.begin(), fmt::format("gpu:{}", gpus++));
  }
  for (hwloc_obj_t object : objects_of(host, HWLOC_OBJ_OS_DEVICE)) {
    if (object->parent->type == HWLOC_OBJ_PCI_DEVICE || object->name == nullptr) continue;
    describe(object, devices.emplace_back(Device{"other", "", {}, local_cpus(host, object)}));
  }
  return devices;
}

}  // namespace bindd
