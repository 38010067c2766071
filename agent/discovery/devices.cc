// Devices and their local CPUs. A GPU is known by its PCI class, so no vendor's library is needed;
// where hwloc has one, it adds names such as cuda0. Partitions are known from it or from the
// driver.
#include <algorithm>
#include <filesystem>
#include <map>
#include <tuple>

#include "agent/base/text.h"
#include "agent/discovery/hwloc_reader.h"
#include "agent/gpus/runtime.h"

namespace bindd {
namespace {

using Pci = hwloc_obj_attr_u::hwloc_pcidev_attr_s;

// Other makers' displays are the consoles of management controllers, and their accelerators FPGAs.
GpuVendor gpu_vendor(const Pci& pci) {
  constexpr int kVga = 0x0300, kController3d = 0x0302, kOtherDisplay = 0x0380,
                kAccelerator = 0x1200;
  constexpr int kNvidia = 0x10de, kAmd = 0x1002, kIntel = 0x8086;
  const bool is_display =
      pci.class_id == kVga || pci.class_id == kController3d || pci.class_id == kOtherDisplay;
  if (pci.vendor_id == kAmd && (is_display || pci.class_id == kAccelerator)) return GpuVendor::kAmd;
  if (pci.vendor_id == kNvidia && is_display) return GpuVendor::kNvidia;
  return pci.vendor_id == kIntel && is_display ? GpuVendor::kIntel : GpuVendor::kNone;
}

std::string kind_of(const Pci& pci) {
  constexpr int kNetwork = 0x02, kInfinibandNetwork = 0x0207, kInfinibandBus = 0x0c06;
  if (gpu_vendor(pci) != GpuVendor::kNone) return "gpu";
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

std::string_view fact(hwloc_obj_t object, const char* name) {
  return text_or_empty(hwloc_obj_get_info_by_name(object, name));
}

Network network_of(const Pci& pci) {
  constexpr int kFabric = 0x0208, kSlingshot = 0x17db, kAmazon = 0x1d0f, kEfaDevices = 0xefa;
  if (pci.vendor_id == kAmazon && pci.device_id >> 4 == kEfaDevices) return Network::kEfa;
  const bool is_fabric =
      kind_of(pci) == "infiniband" || pci.class_id == kFabric || pci.vendor_id == kSlingshot;
  return is_fabric ? Network::kFabric : Network::kEthernet;
}

// A card's PCI class does not follow the mode of its ports, but only InfiniBand gives a port a LID.
void describe_ports(hwloc_obj_t adapter, Device& device) {
  device.network = std::max(device.network, Network::kRdmaEthernet);
  device.is_down = !fact(adapter, "Port1State").empty();
  for (int port = 1; device.is_down; ++port) {
    const std::string_view state = fact(adapter, fmt::format("Port{}State", port).c_str());
    const std::string_view lid = fact(adapter, fmt::format("Port{}LID", port).c_str());
    if (state.empty()) break;
    device.is_down = state != "4";
    if (!device.is_down && !lid.empty() && device.network != Network::kEfa)
      device.network = lid == "0x0" ? Network::kRdmaEthernet : Network::kFabric;
  }
}

// An operating system's device gives its name, and may tell more than the PCI class did.
void describe(hwloc_obj_t os_device, Device& device) {
  if (os_device->name != nullptr) device.names.emplace_back(os_device->name);
  if (const std::string_view uuid = fact(os_device, "NVIDIAUUID"); !uuid.empty())
    device.names.emplace_back(uuid);
  if (const std::string_view uuid = fact(os_device, "AMDUUID"); !uuid.empty())
    device.names.push_back(fmt::format("GPU-{:0>16}", uuid));
  if (device.kind == "gpu") return;
  const hwloc_obj_osdev_type_t type = os_device->attr->osdev.type;
  if (type == HWLOC_OBJ_OSDEV_NETWORK && device.kind == "other") device.kind = "nic";
  if (type != HWLOC_OBJ_OSDEV_OPENFABRICS || os_device->name == nullptr) return;
  device.kind = "infiniband";
  describe_ports(os_device, device);
  // UCX, NCCL and libfabric know it as mlx5_0, and not by its IP interface.
  std::rotate(device.names.begin(), device.names.end() - 1, device.names.end());
}

Device read_pci_device(hwloc_topology_t host, hwloc_obj_t object) {
  const Pci& pci = object->attr->pcidev;
  Device device{kind_of(pci), address_of(pci), {}, local_cpus(host, object)};
  for (hwloc_obj_t above = object->parent; above->type == HWLOC_OBJ_BRIDGE; above = above->parent) {
    device.bridges.insert(device.bridges.begin(), above->gp_index);
  }
  device.vendor = gpu_vendor(pci);
  device.network = network_of(pci);
  device.link_speed = pci.linkspeed;
  for (hwloc_obj_t child = object->io_first_child; child != nullptr; child = child->next_sibling) {
    if (child->type == HWLOC_OBJ_OS_DEVICE) describe(child, device);
  }
  return device;
}

using BackEnds = std::map<std::string_view, std::vector<std::string_view>>;

// The names of the compute devices below `object`. Of one that has parts, the parts count.
void list_compute_devices(hwloc_obj_t object, BackEnds& back_ends) {
  for (hwloc_obj_t child = object->io_first_child; child != nullptr; child = child->next_sibling) {
    const std::string_view name = text_or_empty(child->name);
    // Each OpenCL platform lists the same hardware again: opencl0d0, opencl1d0.
    const std::string_view stem = name.substr(0, name.find_last_not_of("0123456789.") + 1);
    if (child->io_first_child != nullptr) {
      list_compute_devices(child, back_ends);
    } else if (stem == "cuda" || stem == "nvml" || stem == "rsmi" || stem == "ze" ||
               stem.starts_with("opencl")) {
      back_ends[stem].push_back(name);
    }
  }
}

// One GPU for each partition, with the names that are its own. The first keeps the card's too.
void add_gpus(hwloc_obj_t object, Device card, size_t count, int& number,
              std::vector<Device>& devices) {
  BackEnds back_ends;
  list_compute_devices(object, back_ends);
  for (const auto& [stem, names] : back_ends) count = std::max(count, names.size());
  std::erase_if(back_ends,
                [&](const auto& entry) { return count == 1 || entry.second.size() < count; });
  for (const auto& [stem, names] : back_ends) {
    for (const std::string_view name : names) std::erase(card.names, name);
  }
  for (size_t partition = 0; partition < count; ++partition) {
    Device& gpu = devices.emplace_back(card);
    gpu.gpu = number++;
    gpu.partition = static_cast<int>(partition);
    gpu.names.insert(gpu.names.begin(), fmt::format("gpu:{}", gpu.gpu));
    for (const auto& [stem, names] : back_ends) gpu.names.emplace_back(names[partition]);
    card.names.clear();
  }
}

void ask_kernel(Device& device) {
  namespace fs = std::filesystem;
  std::error_code error;
  if (device.kind == "gpu") {
    const fs::path driver =
        fs::read_symlink("/sys/bus/pci/devices/" + device.pci + "/driver", error);
    device.is_down = driver.filename() == "vfio-pci" || driver.filename() == "pci-stub";
  } else if (device.kind == "nic" && !device.names.empty()) {
    device.port_states = {"/sys/class/net/" + device.names.front() + "/operstate"};
  } else if (device.kind == "infiniband" && !device.names.empty()) {
    const std::string ports = "/sys/class/infiniband/" + device.names.front() + "/ports";
    for (const auto& port : fs::directory_iterator(ports, error))
      device.port_states.push_back(port.path() / "state");
  }
}

GpuVendor numbered_vendor(std::span<const hwloc_obj_t> objects) {
  for (const GpuVendor vendor : {GpuVendor::kNvidia, GpuVendor::kAmd}) {
    for (hwloc_obj_t object : objects) {
      if (gpu_vendor(object->attr->pcidev) == vendor) return vendor;
    }
  }
  return GpuVendor::kIntel;
}

}  // namespace

std::vector<Device> read_devices(hwloc_topology_t host, bool is_this_host) {
  std::vector<hwloc_obj_t> objects = objects_of(host, HWLOC_OBJ_PCI_DEVICE);
  const auto address = [](hwloc_obj_t object) {
    const Pci& pci = object->attr->pcidev;
    return std::tuple(pci.domain, pci.bus, pci.dev, pci.func);
  };
  std::sort(objects.begin(), objects.end(),
            [&](auto a, auto b) { return address(a) < address(b); });

  std::vector<Device> devices;
  const GpuVendor numbered = numbered_vendor(objects);
  int gpus = 0;
  for (hwloc_obj_t object : objects) {
    Device device = read_pci_device(host, object);
    if (device.vendor == numbered) {
      const int parts =
          is_this_host ? GpuRuntime::of(numbered).count_partitions("", device.pci) : 1;
      add_gpus(object, std::move(device), parts, gpus, devices);
    } else {
      devices.push_back(std::move(device));
    }
  }
  for (hwloc_obj_t object : objects_of(host, HWLOC_OBJ_OS_DEVICE)) {
    if (object->parent->type == HWLOC_OBJ_PCI_DEVICE || object->name == nullptr) continue;
    if (object->parent->type == HWLOC_OBJ_OS_DEVICE) continue;  // a part of a GPU
    describe(object, devices.emplace_back(Device{"other", "", {}, local_cpus(host, object)}));
  }
  if (is_this_host) std::ranges::for_each(devices, ask_kernel);
  return devices;
}

}  // namespace bindd
