// Level Zero. Under the hierarchy COMPOSITE an entry of the mask is CARD or CARD.TILE, and under
// FLAT or COMBINED an entry counts tiles. The mask only filters: its order means nothing.
#include <algorithm>
#include <filesystem>

#include "agent/base/file.h"
#include "agent/base/text.h"
#include "agent/gpus/runtime.h"

namespace bindd {
namespace {

constexpr const char* kHierarchy = "ZE_FLAT_DEVICE_HIERARCHY";
constexpr const char* kPciOrder = "ZE_ENABLE_PCI_ID_DEVICE_ORDER";

int card_index(const Gpu& gpu, const Gpus& open) {
  return static_cast<int>(std::count_if(open.begin(), open.begin() + gpu.index + 1,
                                        [](const Gpu& each) { return each.partition == 0; })) -
         1;
}

// The address of the card whose compute engines have worked for this DRM client, if any have. A
// desktop uses other engines. The driver i915 counts time, and xe counts cycles.
std::string card_that_computed(std::string_view fdinfo) {
  std::string card;
  bool has_computed = false;
  for (const std::string_view line : split(fdinfo, '\n')) {
    const std::vector<std::string_view> words = words_of(line);
    if (words.size() < 2) continue;
    if (words[0] == "drm-pdev:") card = words[1];
    if (words[0] == "drm-engine-compute:" || words[0] == "drm-cycles-ccs:")
      has_computed = words[1] != "0";
  }
  return has_computed ? card : "";
}

class LevelZero : public GpuRuntime {
  const char* variable() const override { return "ZE_AFFINITY_MASK"; }
  bool keeps_order() const override { return false; }
  bool joins_partitions(const GpuSurroundings& surroundings) const override {
    return surroundings.variable(kHierarchy) == "COMPOSITE";
  }

  // hwloc lists tiles only if it can open the devices, and the agent's service may open none.
  int count_partitions(const std::string& root, const std::string& pci) const override {
    const std::string card = fmt::format("{}/sys/bus/pci/devices/{}", root, pci);
    size_t tiles = list_folder(card, "tile").size();  // the driver xe
    // The driver i915 has a "gt" for each tile, but also one for a laptop's media engine.
    const Result<std::string> kind = read_file(card + "/class");
    for (const std::string& minor : list_folder(card + "/drm", "card")) {
      if (kind && kind->starts_with("0x0380") && !is_integrated(pci))
        tiles += list_folder(fmt::format("{}/drm/{}/gt", card, minor), "gt").size();
    }
    return std::max(1, static_cast<int>(tiles));
  }

  void ask_driver(const std::optional<std::string>& root, Gpus& gpus) const override {
    for (Gpu& gpu : gpus) gpu.node = root ? render_node(*root, gpu.pci) : "";
  }

  // The driver does not say which tile a process uses, so the process counts for each.
  Result<std::string> list_users(const std::string& root, const Gpus& gpus) const override {
    std::string lines;
    for (const std::string& pid : list_folder(root + "/proc", "")) {
      const std::string process = fmt::format("{}/proc/{}", root, pid);
      for (const std::string& fd : list_folder(process + "/fd", "")) {
        std::error_code error;
        const std::string file = std::filesystem::read_symlink(process + "/fd/" + fd, error);
        if (!file.starts_with("/dev/dri/")) continue;
        const Result<std::string> fdinfo = read_file(process + "/fdinfo/" + fd);
        const std::string card = fdinfo ? card_that_computed(*fdinfo) : "";
        for (const Gpu& gpu : gpus) lines += gpu.pci == card ? user_line(gpu, pid) : "";
      }
    }
    return lines;
  }

  std::optional<Gpus> visible(const Gpus& open,
                              const GpuSurroundings& surroundings) const override {
    const std::string mask = surroundings.variable(variable()).value_or("");
    if (mask.empty() || mask == "default") return std::nullopt;
    Gpus order = open;
    if (surroundings.variable(kPciOrder) != "1")
      std::ranges::stable_partition(order, [](const Gpu& gpu) { return !is_integrated(gpu.pci); });
    // CARD.TILE without a hierarchy is written for an older runtime, whose default was COMPOSITE.
    const bool by_card = joins_partitions(surroundings) || (!surroundings.variable(kHierarchy) &&
                                                            mask.find('.') != std::string::npos);
    Gpus gpus;
    for (int index = 0; Gpu gpu : order) {
      gpu.index = index++;
      const int first = by_card ? card_index(gpu, order) : gpu.index;
      const auto names_it = [&](std::string_view entry) {
        return trim(entry) == fmt::to_string(first) ||
               (by_card && trim(entry) == fmt::format("{}.{}", first, gpu.partition));
      };
      if (std::ranges::any_of(split(mask, ','), names_it)) gpus.push_back(gpu);
    }
    return gpus;
  }

  GpuVariables show(const Gpus& shown, const Gpus& open,
                    const GpuSurroundings& surroundings) const override {
    std::vector<std::string> entries;
    for (const Gpu& gpu : open) {
      if (std::ranges::count(shown, gpu.number, &Gpu::number) == 0) continue;
      if (!joins_partitions(surroundings)) {
        entries.push_back(fmt::to_string(gpu.index));
      } else if (std::ranges::count(shown, gpu.pci, &Gpu::pci) <
                 std::ranges::count(open, gpu.pci, &Gpu::pci)) {
        entries.push_back(fmt::format("{}.{}", card_index(gpu, open), gpu.partition));
      } else if (gpu.partition == 0) {
        entries.push_back(fmt::to_string(card_index(gpu, open)));
      }
    }
    // An empty mask would show every GPU, and an entry past the last shows none.
    if (entries.empty()) entries.push_back(fmt::to_string(open.size()));
    GpuVariables variables{.set = {{variable(), join(entries, ",")}, {kPciOrder, "1"}}};
    // The default hierarchy differs between releases of the runtime.
    const bool has_tiles = std::ranges::count(open, 1, &Gpu::partition) > 0;
    if (!surroundings.variable(kHierarchy))
      variables.set.emplace_back(kHierarchy, has_tiles ? "FLAT" : "COMPOSITE");
    return variables;
  }

  static bool is_integrated(const std::string& pci) { return pci == "0000:00:02.0"; }
};

}  // namespace

const GpuRuntime& level_zero_runtime() {
  static const LevelZero runtime;
  return runtime;
}

}  // namespace bindd
