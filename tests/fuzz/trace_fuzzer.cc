// Any file is an error or a history, and each job of a history is placed or counted as not placed.
#include <sys/mman.h>

#include <cstdint>
#include <cstdlib>
#include <string>

#include "agent/base/file.h"
#include "agent/tools/simulate/replay/simulation.h"

namespace bindd {
namespace {

void check_trace(std::string_view text) {
  const UniqueFd file(memfd_create("trace", MFD_CLOEXEC));
  if (!write_all(file.get(), text) || lseek(file.get(), 0, SEEK_SET) != 0) std::abort();
  const Result<Trace> trace = read_trace(file.get());
  if (!trace) return;

  static const Scenario scenario =
      Scenario::of(*parse_topology_string("SXCTTCTTSXCTTXEE"), default_config(), 3);
  const Result<Outcome> outcome = simulate(scenario, *trace, {});
  if (!outcome) return;
  if (outcome->placed + outcome->unplaced.total != std::ssize(trace->jobs)) std::abort();
  if (outcome->utilisation < 0 || outcome->utilisation > 1.000001) std::abort();
}

}  // namespace
}  // namespace bindd

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  bindd::check_trace(std::string(data, data + size));
  return 0;
}
