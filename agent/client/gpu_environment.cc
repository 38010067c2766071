#include "agent/client/gpu_environment.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <filesystem>
#include <map>

#include "agent/base/file.h"
#include "agent/base/text.h"

namespace bindd {
namespace {

constexpr const char* kCuda = "CUDA_VISIBLE_DEVICES";
constexpr const char* kRocr = "ROCR_VISIBLE_DEVICES";
constexpr const char* kLevelZero = "ZE_AFFINITY_MASK";
// AMD's runtimes choose again among what ROCr shows them, by the first of these that is set.
constexpr std::array kAboveRocr = {"HIP_VISIBLE_DEVICES", kCuda, "GPU_DEVICE_ORDINAL"};

const char* variable_of(GpuVendor vendor) {
  return vendor == GpuVendor::kNvidia ? kCuda : vendor == GpuVendor::kAmd ? kRocr : kLevelZero;
}

// A GPU as its driver shows it.
struct DriverEntry {
  std::string node;  // in /dev; empty if there is no driver
  std::string uuid;
};

DriverEntry ask_driver(const DeviceInfo& gpu, const std::string& root) {
  DriverEntry entry;
  if (gpu.vendor != GpuVendor::kNvidia) {
    std::error_code error;
    const std::string folder = fmt::format("{}/sys/bus/pci/devices/{}/drm", root, gpu.pci);
    for (const auto& file : std::filesystem::directory_iterator(folder, error)) {
      const std::string name = file.path().filename();
      if (name.starts_with("renderD")) entry.node = fmt::format("{}/dev/dri/{}", root, name);
    }
    return entry;
  }
  const Result<std::string> text =
      read_file(fmt::format("{}/proc/driver/nvidia/gpus/{}/information", root, gpu.pci));
  if (!text) return entry;
  for (const std::string_view line : split(*text, '\n')) {
    const std::string_view value = trim(line.substr(line.find(':') + 1));
    if (line.starts_with("Device Minor:")) entry.node = fmt::format("{}/dev/nvidia{}", root, value);
    if (line.starts_with("GPU UUID:")) entry.uuid = value;
  }
  return entry;
}

// The host's numbered GPUs as one process finds them.
class GpuCensus {
 public:
  GpuCensus(std::span<const DeviceInfo> devices, const GpuSurroundings& surroundings)
      : surroundings_(surroundings) {
    for (const DeviceInfo& device : devices) {
      if (!device.gpu) continue;
      has_partitions_ |= !gpus_.empty() && gpus_.back()->pci == device.pci;
      gpus_.push_back(&device);
      entries_.push_back(surroundings.root ? ask_driver(device, *surroundings.root)
                                           : DriverEntry());
    }
    // A container leaves out the nodes of the GPUs that it hides, but NVIDIA's driver may also have
    // made none yet. A card's node says nothing of its partitions.
    const bool has_nodes = std::ranges::any_of(
        entries_, [](const DriverEntry& entry) { return access(entry.node.c_str(), F_OK) == 0; });
    for (int gpu = 0; gpu < std::ssize(gpus_); ++gpu) {
      const std::string& node = entries_[gpu].node;
      const bool is_hidden =
          has_nodes && !has_partitions_ && !node.empty() && access(node.c_str(), R_OK | W_OK) != 0;
      if (!is_hidden) reachable_.push_back(gpu);
    }
  }

  GpuVendor vendor() const { return gpus_.empty() ? GpuVendor::kNone : gpus_.front()->vendor; }
  bool has_partitions() const { return has_partitions_; }
  bool hides_any() const { return reachable_.size() < gpus_.size(); }
  const std::vector<int>& reachable() const { return reachable_; }

  std::optional<std::vector<int>> visible() const {
    std::optional<std::vector<int>> gpus;
    if (gpus_.empty()) return gpus;
    if (const auto list = surroundings_.variable(variable_of(vendor())))
      gpus = select(*list, reachable_);
    if (vendor() != GpuVendor::kAmd) return gpus;
    for (const char* name : kAboveRocr) {
      const std::optional<std::string> list = surroundings_.variable(name);
      // Schedulers set all of them to the same list, of which only one is meant.
      if (list && list != surroundings_.variable(kRocr))
        return select(*list, gpus.value_or(reachable_));
    }
    return gpus;
  }

 private:
  // As CUDA reads it: the list ends at the first entry that names nothing.
  std::vector<int> select(std::string_view list, const std::vector<int>& from) const {
    std::vector<int> gpus;
    for (const std::string_view piece : split(list, ',')) {
      const std::string_view word = trim(piece);
      const Result<int64_t> index = parse_integer(word, 0, std::ssize(from) - 1);
      const auto gpu = index ? from.begin() + *index : std::ranges::find_if(from, [&](int each) {
        return word.starts_with("GPU-") && entries_[each].uuid.starts_with(word);
      });
      if (gpu == from.end()) break;
      gpus.push_back(*gpu);
    }
    return gpus;
  }

  const GpuSurroundings& surroundings_;
  std::vector<const DeviceInfo*> gpus_;
  std::vector<DriverEntry> entries_;
  std::vector<int> reachable_;
  bool has_partitions_ = false;
};

// What the runtime calls each GPU that it can have, by number.
std::map<int, std::string> runtime_names(const Grant& grant, const GpuCensus& census,
                                         const GpuSurroundings& surroundings) {
  std::map<int, std::string> names;
  // Where the driver shows no sign of it, a scheduler's own list tells that it has renamed them.
  const std::string list = surroundings.variable(variable_of(census.vendor())).value_or("");
  const std::vector<std::string_view> words = split(list, ',');
  const std::vector<int> visible = census.visible().value_or(std::vector<int>());
  if (!grant.given_gpus.empty() && list.starts_with("GPU-") && visible.size() == words.size()) {
    for (size_t at = 0; at < words.size(); ++at) names.emplace(visible[at], trim(words[at]));
    return names;
  }
  if (!census.hides_any() && std::ssize(words) == grant.given_gpus.size()) {
    for (const int gpu : grant.given_gpus) {
      const std::string_view word = trim(words[names.size()]);
      if (word != fmt::to_string(names.size()) && !word.starts_with("GPU-") &&
          !word.starts_with("MIG-"))
        break;
      names.emplace(gpu, word);
    }
    if (names.size() == words.size()) return names;
    names.clear();
  }
  for (const int gpu : census.reachable()) names.emplace(gpu, fmt::to_string(names.size()));
  return names;
}

// A slot with few cores may have GPUs that are not beside them.
const std::string& main_gpu(const Grant& grant, const SlotLayout& slot) {
  for (const std::string& name : slot.gpus) {
    for (const DeviceInfo& gpu : grant.host_gpus) {
      if (std::ranges::count(gpu.names, name) > 0 && gpu.cpus.intersects(slot.cpus)) return name;
    }
  }
  return slot.gpus.front();
}

std::vector<int> shown_gpus(const Grant& grant, std::optional<int> slot, GpusShown shown) {
  std::vector<int> gpus;
  const auto add = [&](std::span<const std::string> names) {
    for (const std::string& name : names) {
      for (const DeviceInfo& gpu : grant.host_gpus) {
        if (gpu.gpu && std::ranges::count(gpu.names, name) > 0 &&
            std::ranges::count(gpus, *gpu.gpu) == 0)
          gpus.push_back(*gpu.gpu);
      }
    }
  };
  const std::vector<SlotLayout> layout = grant.layout.value_or(std::vector<SlotLayout>());
  if (shown == GpusShown::kOwn && slot && *slot < std::ssize(layout)) {
    add(layout[*slot].gpus);
    return gpus;
  }
  for (const SlotLayout& each : layout) {
    if (shown == GpusShown::kAllSlots && !each.gpus.empty()) add({&main_gpu(grant, each), 1});
  }
  add(grant.gpus);
  return gpus;
}

}  // namespace

GpuSurroundings GpuSurroundings::of_this_process() {
  const auto variable = [](const char* name) {
    const char* value = std::getenv(name);
    return value == nullptr ? std::nullopt : std::optional<std::string>(value);
  };
  return {variable, ""};
}

bool GpuSurroundings::has_visibility_variable() const {
  return variable(kRocr) || variable(kLevelZero) ||
         std::ranges::any_of(kAboveRocr,
                             [&](const char* name) { return variable(name).has_value(); });
}

GpusInSight gpus_in_sight(std::span<const DeviceInfo> devices,
                          const GpuSurroundings& surroundings) {
  const GpuCensus census(devices, surroundings);
  GpusInSight sight{.visible = census.visible()};
  for (const int gpu : census.reachable()) sight.reachable.insert(gpu);
  return sight;
}

GpuVariables gpu_variables(const Grant& grant, std::optional<int> slot,
                           const GpuSurroundings& surroundings, GpusShown shown) {
  if (!grant.is_bound() || grant.host_gpus.empty()) return {};
  const GpuCensus census(grant.host_gpus, surroundings);
  const std::map<int, std::string> names = runtime_names(grant, census, surroundings);
  std::vector<std::string> list;
  for (const int gpu : shown_gpus(grant, slot, shown)) {
    if (!names.contains(gpu)) return {};
    list.push_back(names.at(gpu));
  }

  GpuVariables variables{.set = {{variable_of(census.vendor()), join(list, ",")}}};
  if (census.vendor() == GpuVendor::kNvidia) {
    variables.set.emplace_back("CUDA_DEVICE_ORDER", "PCI_BUS_ID");  // and not the fastest first
  } else if (census.vendor() == GpuVendor::kAmd) {
    variables.unset.assign(kAboveRocr.begin(), kAboveRocr.end());
  } else {
    variables.set.emplace_back("ZE_ENABLE_PCI_ID_DEVICE_ORDER", "1");
    variables.set.emplace_back("ZE_FLAT_DEVICE_HIERARCHY",
                               census.has_partitions() ? "FLAT" : "COMPOSITE");
  }
  return variables;
}

}  // namespace bindd
