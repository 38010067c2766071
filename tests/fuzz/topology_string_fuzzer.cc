// A topology string is refused, or is written back as the same host, which is a filter for itself
// and can grant as many of each unit as its counters say.
#include <cstdint>
#include <cstdlib>
#include <string>

#include "agent/placement/place.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const auto host = bindd::parse_topology_string(std::string(data, data + size));
  if (!host) return 0;
  const std::string text = host->topology->to_string(host->held);
  const auto again = bindd::parse_topology_string(text);
  if (!again || again->held != host->held || again->topology->to_string(again->held) != text) {
    std::abort();
  }
  const bindd::Occupancy occupancy(host->topology, {.filter = text});
  for (const bindd::Unit unit : bindd::all_units()) {
    const auto decision =
        bindd::place(occupancy, {.unit = unit, .amount = occupancy.available(unit)});
    if (!decision.granted() || decision.cpus.intersects(host->held)) std::abort();
  }
  return 0;
}
