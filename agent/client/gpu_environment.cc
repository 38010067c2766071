#include "agent/client/gpu_environment.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <functional>

#include "agent/base/text.h"

namespace bindd {
namespace {

// The host's numbered GPUs as one process's runtime finds them.
struct GpuCensus {
  // `given` is what a scheduler may have given the job. It is nothing where no scheduler can have.
  GpuCensus(std::span<const DeviceInfo> devices, const GpuSurroundings& surroundings,
            const std::optional<GpuSet>& given) {
    GpuSet fenced;
    for (const DeviceInfo& device : devices) {
      if (!device.gpu) continue;
      if (device.fenced) fenced.insert(*device.gpu);
      runtime = &GpuRuntime::of(device.vendor);
      const auto partition = static_cast<int>(std::ranges::count(open, device.pci, &Gpu::pci));
      open.push_back({*device.gpu, device.pci, partition, device.names});
    }
    const size_t on_host = open.size();
    runtime->ask_driver(surroundings.root, open);
    // A host that is only described has no driver, and NVIDIA's may have made no node yet.
    const auto has_driver = [](const Gpu& gpu) { return !gpu.node.empty(); };
    if (std::ranges::any_of(open, has_driver)) std::erase_if(open, std::not_fn(has_driver));
    const bool has_nodes = std::ranges::any_of(
        open, [](const Gpu& gpu) { return access(gpu.node.c_str(), F_OK) == 0; });
    // A grant opens the fence, which gives EPERM. A node's permissions give EACCES.
    const auto is_shut = [&](const Gpu& gpu) {
      return access(gpu.node.c_str(), R_OK | W_OK) != 0 &&
             (errno != EPERM || !fenced.contains(gpu.number));
    };
    if (has_nodes) std::erase_if(open, is_shut);

    list = surroundings.variable(runtime->variable()).value_or("");
    if (given)
      adopt_schedulers_names(open.size() < on_host ? numbers() : *given, has_nodes, surroundings);
    for (int index = 0; Gpu & gpu : open) gpu.index = index++;
    visible = runtime->visible(open, surroundings);
  }

  // A scheduler may name a job's GPUs in a way that the driver's files do not explain: by the UUIDs
  // of MIG instances, or counted from 0. Its list then has one entry for each GPU that it gave.
  void adopt_schedulers_names(const GpuSet& given, bool has_nodes,
                              const GpuSurroundings& surroundings) {
    const std::vector<std::string_view> words = split(list, ',');
    Gpus renamed = open;
    std::erase_if(renamed, [&](const Gpu& gpu) { return !given.contains(gpu.number); });
    if (renamed.size() != words.size()) return;
    const bool is_unknown = runtime->visible(open, surroundings).value_or(open).empty();
    for (size_t at = 0; at < words.size(); ++at) {
      const std::string_view word = trim(words[at]);
      if (is_unknown && (word.starts_with("GPU-") || word.starts_with("MIG-"))) {
        renamed[at].uuid = word;
      } else if (has_nodes || word != fmt::to_string(at)) {
        return;
      }
    }
    open = std::move(renamed);
  }

  GpuSet numbers() const {
    GpuSet gpus;
    for (const Gpu& gpu : open) gpus.insert(gpu.number);
    return gpus;
  }

  const GpuRuntime* runtime = &cuda_runtime();
  std::string list;  // the inherited variable
  Gpus open;
  std::optional<Gpus> visible;
};

// The numbers in names such as "gpu:0,gpu:1".
GpuSet numbers_in(std::string_view names) {
  GpuSet gpus;
  for (const std::string_view name : split(names, ',')) {
    const Result<int64_t> number = parse_integer(name.substr(name.find(':') + 1), 0, kMaxThreads);
    if (number) gpus.insert(static_cast<int>(*number));
  }
  return gpus;
}

// The device that a slot's program is to use. A slot with few cores may have GPUs far from them.
GpuSet main_device(const Grant& grant, const SlotLayout& slot, bool joins_partitions) {
  GpuSet gpus =
      numbers_in(join(slot.gpus, ",")) & GpuSet::range(0, std::ssize(grant.host_gpus) - 1);
  int best = gpus.first();
  for (const int gpu : gpus) {
    if (!grant.host_gpus[best].cpus.intersects(slot.cpus) &&
        grant.host_gpus[gpu].cpus.intersects(slot.cpus))
      best = gpu;
  }
  GpuSet device;
  for (const int gpu : gpus) {
    if (gpu == best || (joins_partitions && grant.host_gpus[gpu].pci == grant.host_gpus[best].pci))
      device.insert(gpu);
  }
  return device;
}

// The grant's GPUs in the order in which they are shown.
std::vector<int> own_gpus(const Grant& grant, std::optional<int> slot, GpusShown shown,
                          const GpuRuntime& runtime, const GpuSurroundings& surroundings) {
  std::vector<int> order;
  const auto add = [&](const GpuSet& gpus) {
    for (const int gpu : gpus) {
      if (std::ranges::count(order, gpu) == 0) order.push_back(gpu);
    }
  };
  const auto layout = grant.layout ? std::span(*grant.layout) : std::span<const SlotLayout>();
  if (shown == GpusShown::kByRank) {
    for (const SlotLayout& each : layout)
      add(main_device(grant, each, runtime.joins_partitions(surroundings)));
    // Where the runtime sorts the list, another GPU would come between those of the ranks.
    if (!runtime.keeps_order() && layout.size() > 1) return order;
  }
  const bool of_slot = shown == GpusShown::kOwn && slot && *slot < std::ssize(layout);
  add(numbers_in(join(of_slot ? layout[*slot].gpus : grant.gpus, ",")));
  return order;
}

// The GPUs that the variable named before the process entered the job, if the variable is that old.
std::optional<std::vector<int>> named_before_entry(const Grant& grant,
                                                   const GpuSurroundings& surroundings) {
  if (grant.inherited_gpus) return grant.inherited_gpus;
  if (!grant.parent.empty() || surroundings.variable("BINDD_JOB") == grant.job) return std::nullopt;
  // Outside the job, the process could open the GPUs that the job is denied.
  std::vector<DeviceInfo> devices = grant.host_gpus;
  for (DeviceInfo& device : devices) device.fenced = true;
  return gpus_in_sight(devices, surroundings).visible;
}

}  // namespace

GpusInSight gpus_in_sight(std::span<const DeviceInfo> devices,
                          const GpuSurroundings& surroundings) {
  const GpuCensus census(devices, surroundings,
                         numbers_in(surroundings.variable("BINDD_GPUS").value_or("")));
  GpusInSight sight{.reachable = census.numbers(),
                    .entries = static_cast<int>(split(census.list, ',').size())};
  if (census.open.empty()) return sight;
  if (census.runtime->joins_partitions(surroundings))
    sight.per_device = std::ranges::max(census.open, {}, &Gpu::partition).partition + 1;
  if (!census.visible) return sight;
  sight.visible.emplace();
  for (const Gpu& gpu : *census.visible) sight.visible->push_back(gpu.number);
  return sight;
}

GpuVariables gpu_variables(const Grant& grant, std::optional<int> slot,
                           const GpuSurroundings& surroundings, GpusShown shown) {
  if (grant.host_gpus.empty() || shown == GpusShown::kInherited) return {};
  const bool is_confined = grant.gpu_enforcement == GpuEnforcement::kCgroup;
  const GpuCensus census(grant.host_gpus, surroundings,
                         is_confined ? std::nullopt : std::optional(grant.given_gpus));
  std::vector<int> numbers;
  if (grant.gpus.empty() && is_confined) {
    // The kernel has hidden some GPUs, so an inherited index would now mean another GPU.
    for (const Gpu& gpu : census.visible.value_or(census.open)) numbers.push_back(gpu.number);
    numbers = named_before_entry(grant, surroundings).value_or(numbers);
    const GpuSet usable = census.numbers() - grant.others_gpus;
    std::erase_if(numbers, [&](int gpu) { return !usable.contains(gpu); });
  } else if (grant.gpus.empty()) {
    for (const Gpu& gpu : census.visible.value_or(census.open)) numbers.push_back(gpu.number);
    if (std::erase_if(numbers, [&](int gpu) { return grant.others_gpus.contains(gpu); }) == 0)
      return {};
  } else {
    numbers = own_gpus(grant, slot, shown, *census.runtime, surroundings);
  }
  Gpus gpus;
  for (const int number : numbers) {
    const auto gpu = std::ranges::find(census.open, number, &Gpu::number);
    if (gpu == census.open.end()) return {};
    gpus.push_back(*gpu);
  }
  return census.runtime->show(gpus, census.open, surroundings);
}

}  // namespace bindd
