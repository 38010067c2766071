#include "plugins/slurm/own_gpus.h"

#include <sys/mman.h>

#include <algorithm>
#include <functional>
#include <numeric>
#include <utility>

namespace bindd::slurm {
namespace {

// How many of `gpus` were dealt to the place's slot, and how many lie beside its CPUs.
std::pair<int, int> suitability(const TaskPlace& place, std::span<const DeviceInfo> gpus,
                                const Grant& step) {
  int dealt = 0;
  int beside = 0;
  for (const DeviceInfo& gpu : gpus) {
    if (gpu.cpus.intersects(place.cpus)) ++beside;
    if (!place.slot || !step.layout) continue;
    const std::vector<std::string>& names = step.layout->at(*place.slot).gpus;
    if (std::ranges::find_first_of(names, gpu.names) != names.end()) ++dealt;
  }
  return {dealt, beside};
}

}  // namespace

std::vector<DeviceInfo> own_gpus(const Grant& step, const GpuSurroundings& task) {
  const std::vector<int> visible =
      gpus_in_sight(step.host_gpus, task).visible.value_or(std::vector<int>());
  std::vector<DeviceInfo> own;
  if (std::ssize(visible) >= step.given_gpus.size()) return own;
  for (const DeviceInfo& device : step.host_gpus) {
    if (device.gpu && std::ranges::count(visible, *device.gpu) > 0) own.push_back(device);
  }
  return own;
}

Result<PlaceClaims> PlaceClaims::make(size_t places) {
  const size_t bytes = places * sizeof(std::atomic_flag);
  void* zeros = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (zeros == MAP_FAILED) return errno_error(ErrorKind::kEnforcement, "memory for a step's tasks");
  PlaceClaims claims;
  claims.taken_.reset(static_cast<std::atomic_flag*>(zeros),
                      [bytes](void* flags) { munmap(flags, bytes); });
  return claims;
}

size_t PlaceClaims::take(std::span<const TaskPlace> places, size_t usual,
                         std::span<const DeviceInfo> gpus, const Grant& step) const {
  std::vector<size_t> order(places.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::rotate(order, order.begin() + static_cast<ptrdiff_t>(usual));
  std::ranges::stable_sort(order, std::greater(),
                           [&](size_t at) { return suitability(places[at], gpus, step); });
  for (const size_t at : order) {
    if (!taken_[static_cast<ptrdiff_t>(at)].test_and_set()) return at;
  }
  return usual;
}

}  // namespace bindd::slurm
