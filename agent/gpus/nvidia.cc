// CUDA. The driver lists no card that a container hides or that is bound to vfio, and an index
// counts only the cards that a process can open. A UUID means the same card everywhere.
#include <algorithm>
#include <cerrno>

#include "agent/base/file.h"
#include "agent/base/text.h"
#include "agent/gpus/runtime.h"

namespace bindd {
namespace {

class Cuda : public GpuRuntime {
  const char* variable() const override { return "CUDA_VISIBLE_DEVICES"; }

  void ask_driver(const std::optional<std::string>& root, Gpus& gpus) const override {
    if (!root) return;
    for (Gpu& gpu : gpus) {
      const Result<std::string> text =
          read_file(fmt::format("{}/proc/driver/nvidia/gpus/{}/information", *root, gpu.pci));
      if (!text) continue;
      bool is_excluded = false;
      for (const std::string_view line : split(*text, '\n')) {
        const std::string_view value = trim(line.substr(line.find(':') + 1));
        if (line.starts_with("Device Minor:"))
          gpu.node = fmt::format("{}/dev/nvidia{}", *root, value);
        // The UUID of a card that nothing has opened since the boot is all question marks.
        if (line.starts_with("GPU UUID:") && value.find('?') == std::string_view::npos)
          gpu.uuid = value;
        is_excluded |= line.starts_with("GPU Excluded:") && value == "Yes";
      }
      if (is_excluded) gpu.node.clear();
    }
  }

  // A program opens every card that it can, so only NVML knows which cards the program uses.
  Result<std::string> list_users(const std::string& /*root*/, const Gpus& gpus) const override {
    execlp("nvidia-smi", "nvidia-smi", "--query-compute-apps=gpu_bus_id,pid",
           "--format=csv,noheader", static_cast<char*>(nullptr));
    const bool has_driver = std::ranges::count(gpus, "", &Gpu::node) < std::ssize(gpus);
    if (errno == ENOENT && !has_driver) return std::string();
    return errno_error(ErrorKind::kNotFound, "nvidia-smi");
  }

  GpuVariables show(const Gpus& shown, const Gpus& /*open*/,
                    const GpuSurroundings& /*surroundings*/) const override {
    // A list must be all UUIDs or all indexes.
    const bool by_uuid = std::ranges::count(shown, "", &Gpu::uuid) == 0;
    std::vector<std::string> words;
    for (const Gpu& gpu : shown) words.push_back(by_uuid ? gpu.uuid : fmt::to_string(gpu.index));
    // By default CUDA counts the fastest card first.
    return {.set = {{variable(), join(words, ",")}, {"CUDA_DEVICE_ORDER", "PCI_BUS_ID"}}};
  }
};

}  // namespace

const GpuRuntime& cuda_runtime() {
  static const Cuda runtime;
  return runtime;
}

}  // namespace bindd
