#include "agent/placement/explain/wording.h"

#include "agent/base/layout.h"
#include "agent/base/text.h"

namespace bindd {

std::string_view level_name(Level level) {
  constexpr std::array<std::string_view, kLevelCount> kNames = {
      "thread", "core", "L2 cache", "L3 cache", "socket", "NUMA node", "whole host"};
  return kNames[level];
}

std::string count_units(const Topology& topology, const Request& request, int64_t count,
                        std::string_view adjective) {
  const Unit unit = request.unit;
  const Level level = topology.level_for(unit.level);
  // The kind goes without saying for -cores, and for power cores on a host that has no other.
  std::string_view kind = unit.kind == CoreKind::kPower ? "power" : "efficiency";
  if (request.either_kind ||
      (unit.kind == CoreKind::kPower && topology.domains()[0].kinds == bit(unit.kind)))
    kind = "";

  std::string text = fmt::format("{} ", count);
  if (!adjective.empty()) text += fmt::format("{} ", adjective);
  if (!kind.empty() && level <= kCore) text += fmt::format("{} ", kind);
  text += fmt::format("{}{}", level_name(level), by_count(count, "", "s"));
  if (!kind.empty() && level > kCore) text += fmt::format(" with {} cores", kind);
  return text;
}

std::string name_gpus(const GpuSet& gpus) {
  return gpus.empty() ? "no GPU" : fmt::format("gpu:{}", gpus);
}

std::string window_options(const Request& request) {
  std::vector<std::string> options;
  if (request.start != 0) options.push_back(fmt::format("-bstart {}", request.start));
  if (request.stop != 0) options.push_back(fmt::format("-bstop {}", request.stop));
  return join(options, " ");
}

}  // namespace bindd
