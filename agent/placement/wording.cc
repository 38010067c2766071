#include "agent/placement/wording.h"

#include "agent/model/text.h"

namespace bindd {

std::string_view level_name(Level level) {
  constexpr std::array<std::string_view, kLevelCount> kNames = {
      "thread", "core", "L2 cache", "L3 cache", "socket", "NUMA node", "whole host"};
  return kNames[level];
}

std::string count_units(const Topology& topology, Unit unit, int64_t count,
                        std::string_view adjective) {
  const Level level = topology.level_for(unit.level);
  // The kind goes without saying only for power cores on a host that has no other.
  std::string_view kind = unit.kind == CoreKind::kPower ? "power" : "efficiency";
  if (unit.kind == CoreKind::kPower && topology.domains()[0].kinds == bit(unit.kind)) kind = "";

  std::string text = concat(count, ' ');
  if (!adjective.empty()) text += concat(adjective, ' ');
  if (!kind.empty() && level <= kCore) text += concat(kind, ' ');
  text += concat(level_name(level), count == 1 ? "" : "s");
  if (!kind.empty() && level > kCore) text += concat(" with ", kind, " cores");
  return text;
}

std::string name_cpus(const CpuSet& cpus) {
  constexpr size_t kLongest = 120;
  std::string list = cpus.to_string();
  if (list.size() > kLongest) {
    list = concat(list.substr(0, list.rfind(',', kLongest)), ",... (", cpus.size(), " in all)");
  }
  return cpus.empty() ? "no CPUs" : concat(cpus.size() == 1 ? "CPU " : "CPUs ", list);
}

std::string window_options(const Request& request) {
  std::vector<std::string> options;
  if (request.start != 0) options.push_back(concat("-bstart ", request.start));
  if (request.stop != 0) options.push_back(concat("-bstop ", request.stop));
  return join(options, " ");
}

}  // namespace bindd
