#include "agent/oci/container_gpus.h"

#include <sys/stat.h>
#include <sys/sysmacros.h>

#include <algorithm>
#include <filesystem>
#include <set>

#include "agent/base/text.h"

namespace bindd::oci {
namespace {

constexpr const char* kToolkitVariable = "NVIDIA_VISIBLE_DEVICES";

bool may_open(const Grant& grant, const Gpu& gpu) {
  if (grant.gpus.empty()) return !grant.denied_gpus.contains(gpu.number);
  return std::ranges::count(grant.gpus, fmt::format("gpu:{}", gpu.number)) > 0;
}

// The host's GPUs in the order of their vendor's runtime.
struct HostGpus {
  explicit HostGpus(const Grant& grant) {
    Gpus all;
    for (const DeviceInfo& device : grant.host_gpus) {
      if (!device.gpu) continue;
      vendor = device.vendor;
      const auto partition = static_cast<int>(std::ranges::count(all, device.pci, &Gpu::pci));
      all.push_back({*device.gpu, device.pci, partition, device.names});
    }
    GpuRuntime::of(vendor).ask_driver("", all);
    for (int index = 0; Gpu & gpu : all) {
      gpu.index = index++;
      (may_open(grant, gpu) ? allowed : denied).push_back(gpu);
    }
  }

  GpuVendor vendor = GpuVendor::kNone;
  Gpus allowed;
  Gpus denied;
};

std::string toolkit_list(const Gpus& gpus, std::string_view cdi_kind = "") {
  std::vector<std::string> names;
  for (const Gpu& gpu : gpus)
    names.push_back(std::string(cdi_kind) +
                    (gpu.uuid.empty() ? fmt::to_string(gpu.index) : gpu.uuid));
  return join(names, ",");
}

// The toolkit takes a PCI address, a UUID or an index. "MIG-GPU-UUID/1/0" and "1:0" are MIG
// instances.
bool is_name_of(const Gpu& gpu, std::string_view name) {
  const auto without_padding = [](std::string_view pci) {
    return pci.substr(std::min(pci.find_first_not_of('0'), pci.size()));
  };
  if (std::ranges::count(name, ':') == 2) return without_padding(name) == without_padding(gpu.pci);
  if (!gpu.uuid.empty() && name.find(to_lower(gpu.uuid)) != std::string_view::npos) return true;
  return name.substr(0, name.find(':')) == fmt::to_string(gpu.index);
}

// An entry of the toolkit's list may begin with a kind of CDI, as "nvidia.com/gpu=1" does.
std::string without_denied(std::string_view list, const HostGpus& gpus) {
  std::vector<std::string> entries;
  for (const std::string_view entry : split(list, ',')) {
    const std::string_view cdi_kind = entry.substr(0, entry.find('=') + 1);
    const std::string name = to_lower(trim(entry.substr(cdi_kind.size())));
    if (name == "all") {
      if (!gpus.allowed.empty()) entries.push_back(toolkit_list(gpus.allowed, cdi_kind));
    } else if (std::ranges::none_of(gpus.denied,
                                    [&](const Gpu& gpu) { return is_name_of(gpu, name); })) {
      entries.emplace_back(entry);
    }
  }
  return entries.empty() ? "none" : join(entries, ",");
}

std::set<std::string> nodes_to_add(const HostGpus& gpus) {
  std::set<std::string> nodes;
  for (const Gpu& gpu : gpus.allowed) nodes.insert(gpu.node);
  if (gpus.vendor == GpuVendor::kAmd) nodes.insert("/dev/kfd");
  // systemd forgets what NVIDIA's hook has allowed whenever a property of the container changes.
  if (gpus.vendor == GpuVendor::kNvidia)
    nodes.insert({"/dev/nvidiactl", "/dev/nvidia-uvm", "/dev/nvidia-uvm-tools"});
  return nodes;
}

// The members by which OCI names a character device, in both lists of devices.
std::optional<json::object> numbers_of(const std::string& node) {
  struct stat status{};
  if (stat(node.c_str(), &status) != 0 || !S_ISCHR(status.st_mode)) return std::nullopt;
  return json::object{
      {"type", "c"}, {"major", major(status.st_rdev)}, {"minor", minor(status.st_rdev)}};
}

// A program can compute through a card node as it can through a render node.
std::set<std::string> drm_nodes_of(const Gpu& gpu) {
  std::set<std::string> nodes;
  std::error_code error;
  for (const auto& node : std::filesystem::directory_iterator(
           fmt::format("/sys/bus/pci/devices/{}/drm", gpu.pci), error)) {
    nodes.insert("/dev/dri/" + node.path().filename().string());
  }
  return nodes;
}

void erase_device(const json::object& numbers, json::array& list) {
  const auto names_it = [&](const json::value& entry) {
    return entry.is_object() && std::ranges::all_of(numbers, [&](const auto& number) {
             const json::value* value = entry.get_object().if_contains(number.key());
             return value != nullptr && *value == number.value();
           });
  };
  list.erase(std::remove_if(list.begin(), list.end(), names_it), list.end());
}

}  // namespace

GpuVariables container_gpu_variables(const Grant& grant, const GpuSurroundings& container) {
  if (grant.gpus.empty() && grant.denied_gpus.empty()) return {};
  const HostGpus gpus(grant);
  const bool has_toolkit = gpus.vendor == GpuVendor::kNvidia;
  if (grant.gpus.empty()) {
    const std::string asked = container.variable(kToolkitVariable).value_or("");
    if (!has_toolkit || asked.empty()) return {};
    return {.set = {{kToolkitVariable, without_denied(asked, gpus)}}};
  }
  Gpus inside = gpus.allowed;
  for (int index = 0; Gpu & gpu : inside) gpu.index = index++;
  GpuVariables variables = GpuRuntime::of(gpus.vendor).show(inside, inside, container);
  if (has_toolkit) variables.set.emplace_back(kToolkitVariable, toolkit_list(gpus.allowed));
  return variables;
}

void write_gpu_nodes(const Grant& grant, JsonDocument& config) {
  if (grant.gpus.empty() && grant.denied_gpus.empty()) return;
  const HostGpus gpus(grant);
  const auto own = grant.gpus.empty() ? std::set<std::string>() : nodes_to_add(gpus);
  std::set<std::string> all = own;
  for (const Gpu& gpu : gpus.denied) {
    all.insert(gpu.node);
    if (std::ranges::count(gpus.allowed, gpu.pci, &Gpu::pci) == 0) all.merge(drm_nodes_of(gpu));
  }

  constexpr std::string_view kNodes = "/linux/devices", kRules = "/linux/resources/devices";
  json::array nodes = config.array_at(kNodes), rules = config.array_at(kRules);
  for (const std::string& node : all) {
    const std::optional<json::object> numbers = numbers_of(node);
    if (!numbers) continue;
    erase_device(*numbers, nodes);
    erase_device(*numbers, rules);
    if (!own.contains(node)) continue;
    // The container's user is not in the host's group `render`.
    nodes.emplace_back(*numbers).get_object().insert({{"path", node}, {"fileMode", 0666}});
    rules.emplace_back(*numbers).get_object().insert({{"allow", true}, {"access", "rw"}});
  }
  if (nodes != config.array_at(kNodes)) config.set(kNodes, nodes);
  if (rules != config.array_at(kRules)) config.set(kRules, rules);
}

}  // namespace bindd::oci
