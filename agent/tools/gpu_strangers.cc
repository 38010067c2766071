#include "agent/tools/gpu_strangers.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "agent/base/text.h"
#include "agent/enforce/process.h"
#include "agent/tools/status/views.h"

namespace bindd::cli {

void fetch_gpu_strangers(const Invocation& invocation, HostStatus& status) {
  if (!status.free_gpus) return;
  Result<GpuStrangers> answer = invocation.call(GpuStrangersCall{});
  if (!answer) return;
  status.gpu_strangers = std::move(answer->strangers);
  if (!answer->warning.empty()) status.warnings.push_back(printable(answer->warning));
}

// The caller reads the name itself, so that it learns no more than /proc lets it.
std::string stranger_text(const GpuStranger& stranger, const HostStatus& status) {
  const std::optional<ProcessStat> process = find_process(stranger.pid);
  const std::optional<uid_t> user = effective_uid_of(stranger.pid);
  const auto holder = std::ranges::find(status.jobs, stranger.holder, &Grant::grant);
  return fmt::format(
      "process {}{} uses {}{}", stranger.pid,
      process && user ? fmt::format(" ({}, of {})", printable(process->name), user_name(*user))
                      : "",
      printable(stranger.gpu),
      holder == status.jobs.end() ? " without a grant"
                                  : fmt::format(", which job {} holds", job_name(*holder)));
}

}  // namespace bindd::cli
