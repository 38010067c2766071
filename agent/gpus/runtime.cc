#include "agent/gpus/runtime.h"

#include <algorithm>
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

std::string GpuRuntime::render_node(const std::string& root, const std::string& pci) {
  const auto nodes =
      list_folder(fmt::format("{}/sys/bus/pci/devices/{}/drm", root, pci), "renderD");
  return nodes.empty() ? "" : fmt::format("{}/dev/dri/{}", root, nodes.front());
}

std::vector<std::string> GpuRuntime::list_folder(const std::string& path, std::string_view prefix) {
  std::vector<std::string> names;
  std::error_code error;
  for (const auto& file : std::filesystem::directory_iterator(path, error)) {
    if (std::string name = file.path().filename(); name.starts_with(prefix))
      names.push_back(std::move(name));
  }
  return names;
}

}  // namespace bindd
