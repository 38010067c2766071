// A CPU list is refused in printable words, or means the same as its clean form.
#include <cstdint>
#include <cstdlib>
#include <string>

#include "agent/base/text.h"
#include "agent/model/cpu_set.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const auto cpus = bindd::CpuSet::parse(std::string(data, data + size));
  if (!cpus) {
    if (bindd::printable(cpus.error().message) != cpus.error().message) std::abort();
    return 0;
  }
  const auto again = bindd::CpuSet::parse(cpus->to_string());
  if (!again || *again != *cpus || again->to_mask() != cpus->to_mask()) std::abort();
  if (bindd::CpuSet::from_words(cpus->words()) != *cpus) std::abort();
  return 0;
}
