#include "agent/gpus/device_numbers.h"

#include <sys/sysmacros.h>

#include <climits>
#include <filesystem>

#include "agent/base/file.h"
#include "agent/base/text.h"
#include "agent/gpus/runtime.h"

namespace bindd {
namespace {

// Each card* and renderD* in the `drm` folder of a device has a file that says "226:128".
void add_drm_nodes(const std::string& device, std::set<dev_t>& numbers) {
  std::error_code error;
  for (const auto& node : std::filesystem::directory_iterator(device + "/drm", error)) {
    const Result<std::string> text = read_file(node.path() / "dev");
    if (!text) continue;
    const std::vector<std::string_view> parts = split(trim(*text), ':');
    const Result<int64_t> driver = parse_integer(parts.front(), 0, INT_MAX);
    const Result<int64_t> unit = parse_integer(parts.back(), 0, INT_MAX);
    if (driver && unit) numbers.insert(makedev(*driver, *unit));
  }
}

std::set<dev_t> device_numbers_of(const Gpu& gpu, const std::string& root) {
  constexpr int kNvidiaMajor = 195;
  constexpr std::string_view kNvidia = "nvidia";
  const std::string name = std::filesystem::path(gpu.node).filename();
  std::set<dev_t> numbers;
  // A partition of an AMD card has DRM nodes of its own, which are not below the card's address.
  if (name.starts_with("renderD"))
    add_drm_nodes(fmt::format("{}/sys/class/drm/{}/device", root, name), numbers);
  if (numbers.empty())
    add_drm_nodes(fmt::format("{}/sys/bus/pci/devices/{}", root, gpu.pci), numbers);
  if (!name.starts_with(kNvidia)) return numbers;
  // The minors 254 and 255 serve all cards.
  if (const Result<int64_t> unit = parse_integer(name.substr(kNvidia.size()), 0, 253))
    numbers.insert(makedev(kNvidiaMajor, *unit));
  return numbers;
}

}  // namespace

GpuDeviceNumbers::GpuDeviceNumbers(const Topology& host, const std::string& root) {
  for (const Gpu& gpu : gpus_by_driver(host, root)) {
    for (const dev_t device : device_numbers_of(gpu, root)) devices_.emplace(gpu.number, device);
  }
}

std::set<dev_t> GpuDeviceNumbers::of(const GpuSet& gpus) const {
  std::set<dev_t> numbers;
  for (const auto& [gpu, device] : devices_) {
    if (gpus.contains(gpu)) numbers.insert(device);
  }
  return numbers;
}

std::set<dev_t> GpuDeviceNumbers::only_of(const GpuSet& gpus) const {
  std::set<dev_t> numbers = of(gpus);
  for (const auto& [gpu, device] : devices_) {
    if (!gpus.contains(gpu)) numbers.erase(device);
  }
  return numbers;
}

}  // namespace bindd
