#include "agent/oci/container_gpus.h"

#include <sys/stat.h>
#include <sys/sysmacros.h>

#include <algorithm>
#include <filesystem>
#include <set>

#include "agent/base/text.h"

namespace bindd::oci {
namespace {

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
      const bool is_held = std::ranges::count(grant.gpus, fmt::format("gpu:{}", gpu.number)) > 0;
      (is_held ? held : others).push_back(gpu);
    }
  }

  GpuVendor vendor = GpuVendor::kNone;
  Gpus held;
  Gpus others;
};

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
  if (grant.gpus.empty()) return {};
  HostGpus gpus(grant);
  std::vector<std::string> on_host;
  for (int index = 0; Gpu & gpu : gpus.held) {
    on_host.push_back(gpu.uuid.empty() ? fmt::to_string(gpu.index) : gpu.uuid);
    gpu.index = index++;
  }
  GpuVariables variables = GpuRuntime::of(gpus.vendor).show(gpus.held, gpus.held, container);
  if (gpus.vendor == GpuVendor::kNvidia)
    variables.set.emplace_back("NVIDIA_VISIBLE_DEVICES", join(on_host, ","));
  return variables;
}

void write_gpu_nodes(const Grant& grant, JsonDocument& config) {
  if (grant.gpus.empty()) return;
  const HostGpus gpus(grant);
  std::set<std::string> own;
  for (const Gpu& gpu : gpus.held) own.insert(gpu.node);
  if (gpus.vendor == GpuVendor::kAmd) own.insert("/dev/kfd");
  // systemd forgets what NVIDIA's hook has allowed whenever a property of the container changes.
  if (gpus.vendor == GpuVendor::kNvidia)
    own.insert({"/dev/nvidiactl", "/dev/nvidia-uvm", "/dev/nvidia-uvm-tools"});
  std::set<std::string> all = own;
  for (const Gpu& gpu : gpus.others) {
    all.insert(gpu.node);
    if (std::ranges::count(gpus.held, gpu.pci, &Gpu::pci) == 0) all.merge(drm_nodes_of(gpu));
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
