// A one-word request is refused in printable words, or means the same as its clean form and gets
// either free CPUs or a reason.
#include <cstdint>
#include <cstdlib>
#include <string>

#include "agent/base/text.h"
#include "agent/placement/explain/explain.h"

namespace bindd {
namespace {

void check_placement(const Request& request) {
  static const Host host = *parse_topology_string("NSXYCTtYCTTYEEeEXYCTTYCTTNSXycttYCTTYEE");
  Occupancy occupancy(host.topology, {.reserved = CpuSet::range(8, 8)});
  occupancy.hold(host.held);
  const Decision decision = place(occupancy, request);
  for (const CpuSet& slot : decision.slots) {
    if (slot.empty() || !(occupancy.free() & decision.cpus).contains(slot)) std::abort();
  }
  if (refusal_reason(occupancy, request, {}, decision, {}).empty() != decision.granted())
    std::abort();
  if (explain(occupancy, request, {}).empty()) std::abort();
}

}  // namespace
}  // namespace bindd

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  bindd::PartialRequest text;
  if (const auto read = text.set("binding", std::string(data, data + size)); !read) {
    if (bindd::printable(read.error().message) != read.error().message) std::abort();
    return 0;
  }
  bindd::PartialRequest again;
  for (const auto& [name, value] : text.texts()) {
    if (!again.set(name, value)) std::abort();
  }
  if (again != text) std::abort();
  if (const auto request = text.checked()) bindd::check_placement(*request);
  return 0;
}
