#include "agent/cli/surprises.h"

#include <climits>

#include "agent/base/text.h"
#include "agent/cli/output.h"

namespace bindd::cli {

void warn_of_counts(const AcquireCall& call) {
  if (!call.source.empty()) return;
  if (call.cpus && call.cpus->size() == 1 && call.cpus->first() > 0) {
    warn(fmt::format("-cpus {0} means CPU number {0}; to ask for that many cores, use -cores {0}",
                     call.cpus->first()));
  }
  warn_of_gpu_count(call.gpus);
}

void warn_of_gpu_count(std::string_view gpus) {
  const std::string count = to_lower(trim(gpus));
  const Result<GpuSet> numbers = GpuSet::parse(count);
  if (count != "all" && (!numbers || numbers->empty())) return;
  const bool is_count = count == "all" || parse_integer(count, 1, INT_MAX);
  warn(
      fmt::format("-gpus {} holds no GPU: it lists a scheduler's devices, such as gpu:0; "
                  "to ask for that many GPUs, use -bgpus {}",
                  count, is_count ? count : fmt::to_string(numbers->size())));
}

void warn_of_ignored_request(const Grant& grant) {
  if (grant.ignored.empty()) return;
  warn(
      fmt::format("job {} exists, so the command joins it and {} is ignored; use another -job for "
                  "separate CPUs, or -parent for a part of that job's CPUs",
                  quote(grant.job), grant.ignored));
}

}  // namespace bindd::cli
