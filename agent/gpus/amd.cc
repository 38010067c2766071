// ROCm. It counts the nodes of the kernel's KFD topology that a process can open. That order need
// not be the order of PCI addresses, and each partition of a card is a node.
#include <algorithm>
#include <array>
#include <climits>
#include <cstdlib>
#include <map>
#include <tuple>

#include "agent/base/file.h"
#include "agent/base/text.h"
#include "agent/gpus/runtime.h"

namespace bindd {
namespace {

constexpr const char* kHip = "HIP_VISIBLE_DEVICES";
// HIP and OpenCL choose again among the GPUs that ROCr shows, by the first of these that is set.
constexpr std::array kAboveRocr = {kHip, "CUDA_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL"};

// hwloc numbers its names in the runtime's order: opencl0d3 or rsmi3 is device 3.
int index_by_hwloc(const Gpu& gpu) {
  for (const std::string_view stem : {"opencl", "rsmi"}) {
    for (const std::string& name : gpu.names) {
      if (name.starts_with(stem)) return std::atoi(&name[name.find_last_not_of("0123456789") + 1]);
    }
  }
  return INT_MAX;
}

class Rocm : public GpuRuntime {
  const char* variable() const override { return "ROCR_VISIBLE_DEVICES"; }

  // The GPU nodes that this process may read. A device cgroup hides the others.
  static Gpus kfd_nodes(const std::string& root) {
    const std::string folder = root + "/sys/class/kfd/kfd/topology/nodes";
    Gpus nodes;
    for (const std::string& name : list_folder(folder, "")) {
      const Result<std::string> text = read_file(fmt::format("{}/{}/properties", folder, name));
      if (!text) continue;
      std::map<std::string_view, uint64_t> facts;
      for (const std::string_view line : split(*text, '\n')) {
        const size_t blank = line.find(' ');
        if (blank != std::string_view::npos)
          facts[line.substr(0, blank)] = std::strtoull(&line[blank], nullptr, 10);
      }
      if (facts["drm_render_minor"] == 0) continue;  // a node of CPUs
      const uint64_t location = facts["location_id"];
      const auto address = [&](uint64_t function) {
        return fmt::format("{:04x}:{:02x}:{:02x}.{}", facts["domain"], location >> 8 & 0xff,
                           location >> 3 & 0x1f, function);
      };
      // The driver puts a partition's number in the bits of the PCI function, or in the top four.
      const uint64_t function = location & 7;
      const bool is_own_device = !render_node(root, address(function)).empty();
      const uint64_t uuid = facts["unique_id"];
      nodes.push_back(
          {.pci = address(is_own_device ? function : 0),
           .partition = static_cast<int>(location >> 28 | (is_own_device ? 0 : function)),
           .node = fmt::format("{}/dev/dri/renderD{}", root, facts["drm_render_minor"]),
           .uuid = uuid == 0 ? "" : fmt::format("GPU-{:016x}", uuid),
           .index = std::atoi(name.c_str())});
    }
    return nodes;
  }

  int count_partitions(const std::string& root, const std::string& pci) const override {
    int count = 1;
    for (const Gpu& node : kfd_nodes(root)) {
      if (node.pci == pci) count = std::max(count, node.partition + 1);
    }
    return count;
  }

  void ask_driver(const std::optional<std::string>& root, Gpus& gpus) const override {
    const Gpus nodes = root ? kfd_nodes(*root) : Gpus();
    for (Gpu& gpu : gpus) {
      const auto node = std::ranges::find_if(nodes, [&](const Gpu& each) {
        return each.pci == gpu.pci && each.partition == gpu.partition;
      });
      gpu.index = node == nodes.end() ? index_by_hwloc(gpu) : node->index;
      if (node != nodes.end()) std::tie(gpu.node, gpu.uuid) = std::tie(node->node, node->uuid);
      if (root && nodes.empty()) gpu.node = render_node(*root, gpu.pci);
    }
    std::ranges::stable_sort(gpus, {}, &Gpu::index);
  }

  // ROCr opens every GPU that it can, but a process has a queue only on a GPU that it uses.
  Result<std::string> list_users(const std::string& root, const Gpus& gpus) const override {
    const std::string kfd = root + "/sys/class/kfd/kfd";
    std::map<std::string, const Gpu*, std::less<>> by_kfd_id;
    for (const Gpu& gpu : gpus) {
      const auto id = read_file(fmt::format("{}/topology/nodes/{}/gpu_id", kfd, gpu.index));
      if (id && !gpu.node.empty()) by_kfd_id.emplace(trim(*id), &gpu);
    }
    std::string lines;
    for (const std::string& pid : list_folder(kfd + "/proc", "")) {
      const std::string queues = fmt::format("{}/proc/{}/queues", kfd, pid);
      for (const std::string& queue : list_folder(queues, "")) {
        const Result<std::string> id = read_file(fmt::format("{}/{}/gpuid", queues, queue));
        const auto gpu = id ? by_kfd_id.find(trim(*id)) : by_kfd_id.end();
        if (gpu != by_kfd_id.end()) lines += user_line(*gpu->second, pid);
      }
    }
    return lines;
  }

  std::optional<Gpus> visible(const Gpus& open,
                              const GpuSurroundings& surroundings) const override {
    std::optional<Gpus> gpus = GpuRuntime::visible(open, surroundings);
    for (const char* name : kAboveRocr) {
      const std::optional<std::string> list = surroundings.variable(name);
      // Schedulers set all of the variables to the same list, which is meant to apply only once.
      if (list && list != surroundings.variable(variable()))
        return select(*list, gpus.value_or(open));
    }
    return gpus;
  }

  // A card's partitions may share one UUID, so the list has indexes. Ray refuses to start unless
  // HIP's variable is set too.
  GpuVariables show(const Gpus& shown, const Gpus& /*open*/,
                    const GpuSurroundings& /*surroundings*/) const override {
    std::vector<std::string> for_rocr, for_hip;
    for (const Gpu& gpu : shown) {
      for_rocr.push_back(fmt::to_string(gpu.index));
      for_hip.push_back(fmt::to_string(for_hip.size()));
    }
    return {.unset = {kAboveRocr.begin() + 1, kAboveRocr.end()},
            .set = {{variable(), join(for_rocr, ",")}, {kHip, join(for_hip, ",")}}};
  }
};

}  // namespace

const GpuRuntime& rocm_runtime() {
  static const Rocm runtime;
  return runtime;
}

}  // namespace bindd
