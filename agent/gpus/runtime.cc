#include "agent/gpus/runtime.h"

#include <algorithm>
#include <climits>
#include <cstdlib>
#include <filesystem>

#include "agent/base/text.h"

namespace bindd {

GpuSurroundings GpuSurroundings::of_this_process() {
  const auto variable = [](const char* name) {
    const char* value = std::getenv(name);
    return value == nullptr ? std::nullopt : std::optional<std::string>(value);
  };
  return {variable, ""};
}

bool GpuSurroundings::has_visibility_variable() const {
  return rocm_runtime().visible({}, *this) || level_zero_runtime().visible({}, *this) ||
         cuda_runtime().visible({}, *this);
}

const GpuRuntime& GpuRuntime::of(GpuVendor vendor) {
  if (vendor == GpuVendor::kAmd) return rocm_runtime();
  return vendor == GpuVendor::kIntel ? level_zero_runtime() : cuda_runtime();
}

std::optional<Gpus> GpuRuntime::visible(const Gpus& open,
                                        const GpuSurroundings& surroundings) const {
  const std::optional<std::string> list = surroundings.variable(variable());
  return list ? std::optional(select(*list, open)) : std::nullopt;
}

Gpus GpuRuntime::select(std::string_view list, const Gpus& from) {
  Gpus gpus;
  for (const std::string_view piece : split(list, ',')) {
    const std::string word = to_lower(trim(piece));
    const auto begins = [&](const std::string& uuid) {
      return word.size() > std::string_view("GPU-").size() && to_lower(uuid).starts_with(word);
    };
    const Result<int64_t> index = parse_integer(word, 0, std::ssize(from) - 1);
    const auto gpu =
        index ? from.begin() + *index : std::ranges::find_if(from, [&](const Gpu& one) {
          return begins(one.uuid) ||
                 (word.starts_with("gpu-") && std::ranges::any_of(one.names, begins));
        });
    if (gpu == from.end() || std::ranges::count(gpus, gpu->number, &Gpu::number) > 0) break;
    gpus.push_back(*gpu);
  }
  return gpus;
}

std::string GpuRuntime::user_line(const Gpu& gpu, std::string_view pid) {
  return fmt::format("{}, {}\n", Device{.pci = gpu.pci, .partition = gpu.partition}.id(), pid);
}

std::string GpuRuntime::render_node(const std::string& root, const std::string& pci) {
  const auto nodes =
      list_folder(fmt::format("{}/sys/bus/pci/devices/{}/drm", root, pci), "renderD");
  return nodes.empty() ? "" : fmt::format("{}/dev/dri/{}", root, nodes.front());
}

std::vector<std::string> GpuRuntime::list_folder(const std::string& path, std::string_view prefix) {
  std::vector<std::string> names;
  std::error_code error;
  // A process's folder may vanish while it is read.
  for (std::filesystem::directory_iterator file(path, error), end; file != end;
       file.increment(error)) {
    if (std::string name = file->path().filename(); name.starts_with(prefix))
      names.push_back(std::move(name));
  }
  return names;
}

Gpus gpus_by_driver(const Topology& host, const std::string& root) {
  Gpus gpus;
  for (const int number : host.gpus()) {
    const Device& gpu = host.gpu(number);
    gpus.push_back({number, gpu.pci, gpu.partition, gpu.names});
  }
  if (!gpus.empty()) GpuRuntime::of(host.gpu(0).vendor).ask_driver(root, gpus);
  return gpus;
}

std::set<std::pair<int, pid_t>> read_gpu_users(const Topology& host, std::string_view lines) {
  std::set<std::pair<int, pid_t>> users;
  for (const std::string_view line : split(lines, '\n')) {
    const std::vector<std::string_view> fields = split(line, ',');
    const Result<int64_t> pid = parse_integer(trim(fields.back()), 1, INT_MAX);
    std::string id = to_lower(trim(fields.front()));
    // NVIDIA writes the domain with eight digits, and the kernel with four.
    while (id.starts_with('0') && id.find(':') > 4) id.erase(0, 1);
    for (const int gpu : host.gpus()) {
      if (pid && host.gpu(gpu).id() == id) users.emplace(gpu, static_cast<pid_t>(*pid));
    }
  }
  return users;
}

}  // namespace bindd
