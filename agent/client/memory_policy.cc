#include "agent/client/memory_policy.h"

#include <linux/mempolicy.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>

#include "agent/base/layout.h"
#include "agent/base/text.h"

namespace bindd {
namespace {

constexpr int kPreferMany = 5;  // MPOL_PREFERRED_MANY, from Linux 5.15

int kernel_mode(MemoryMode mode, const CpuSet& nodes) {
  if (mode == MemoryMode::kHbm) return nodes.size() > 1 ? kPreferMany : MPOL_PREFERRED;
  if (mode == MemoryMode::kPreferred) return MPOL_PREFERRED;
  return mode == MemoryMode::kInterleave ? MPOL_INTERLEAVE : MPOL_BIND;
}

}  // namespace

Result<> set_own_memory_policy(MemoryMode mode, const CpuSet& nodes) {
  if (mode == MemoryMode::kNone) return Done{};
  if (nodes.empty()) return invalid("a memory policy needs at least one NUMA node");
  const std::string what = fmt::format("cannot set the memory policy for NUMA {} {}",
                                       by_count(nodes.size(), "node", "nodes"), nodes);
  const std::span<const uint64_t> words = nodes.words();
  // The kernel reads one bit fewer than it is told.
  const unsigned long bits = words.size() * 64 + 1;
  if (syscall(SYS_set_mempolicy, kernel_mode(mode, nodes), words.data(), bits) == 0) return Done{};
  if (errno == ENOSYS) return Done{};
  if (errno == EINVAL && mode == MemoryMode::kHbm)
    return set_own_memory_policy(MemoryMode::kPreferred, nodes);
  return errno_error(ErrorKind::kEnforcement, what);
}

}  // namespace bindd
