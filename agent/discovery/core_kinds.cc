// Which cores are efficiency cores. hwloc's CPU kinds do not say: a chip whose like cores differ a
// little in their top frequency has several.
#include <algorithm>

#include "agent/base/text.h"
#include "agent/discovery/hwloc_reader.h"

namespace bindd {
namespace {

constexpr int64_t kLeastPercentOfFastest = 85;

struct Kind {
  CpuSet cpus;
  std::string core_type;
  int64_t capacity = 0;  // 0 where hwloc gives none
  int64_t frequency = 0;
};

std::vector<Kind> read_kinds(hwloc_topology_t host) {
  const std::unique_ptr<hwloc_bitmap_s, decltype(&hwloc_bitmap_free)> set(hwloc_bitmap_alloc(),
                                                                          hwloc_bitmap_free);
  std::vector<Kind> kinds;
  for (int index = 0; index < hwloc_cpukinds_get_nr(host, 0); ++index) {
    unsigned count = 0;
    hwloc_info_s* infos = nullptr;
    if (hwloc_cpukinds_get_info(host, index, set.get(), nullptr, &count, &infos, 0) != 0) continue;
    Kind kind{to_cpus(host, set.get())};
    for (const hwloc_info_s& info : std::span(infos, count)) {
      const std::string_view name = info.name;
      const auto number = parse_integer(info.value, 0, INT32_MAX);
      if (name == "CoreType") kind.core_type = info.value;
      if (name == "LinuxCapacity" && number) kind.capacity = *number;
      if (name == "FrequencyMaxMHz" && number) kind.frequency = *number;
    }
    if (!kind.cpus.empty()) kinds.push_back(std::move(kind));
  }
  return kinds;
}

// Whether every kind has this property, and not all have the same.
template <typename Value>
bool tells_apart(std::span<const Kind> kinds, Value Kind::* property) {
  const auto all_are = [&](auto test) { return std::all_of(kinds.begin(), kinds.end(), test); };
  return all_are([&](const Kind& kind) { return kind.*property != Value{}; }) &&
         !all_are([&](const Kind& kind) { return kind.*property == kinds.front().*property; });
}

}  // namespace

CpuSet read_efficiency_cpus(hwloc_topology_t host) {
  const std::vector<Kind> kinds = read_kinds(host);
  const bool by_type = tells_apart<std::string>(kinds, &Kind::core_type);
  const auto speed =
      tells_apart<int64_t>(kinds, &Kind::capacity) ? &Kind::capacity : &Kind::frequency;
  int64_t fastest = 0;
  for (const Kind& kind : kinds) fastest = std::max(fastest, kind.*speed);

  CpuSet efficient;
  for (const Kind& kind : kinds) {
    const bool slow = kind.*speed != 0 && kind.*speed * 100 < fastest * kLeastPercentOfFastest;
    const bool small = kind.core_type == "IntelAtom" || kind.core_type == "IntelLowPower";
    if (by_type ? small : slow) efficient |= kind.cpus;
  }
  return efficient;
}

}  // namespace bindd
