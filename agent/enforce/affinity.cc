#include "agent/enforce/affinity.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <vector>

#include "agent/base/text.h"
#include "agent/enforce/host_cpus.h"
#include "agent/enforce/pause.h"

namespace bindd {
namespace {

constexpr size_t kUsualWords = 16;
constexpr size_t kMostWords = size_t{1} << 14;

Error thread_error(std::string_view action, pid_t thread) {
  const int cause = errno;
  const std::string what = fmt::format("cannot {} thread {}", action, thread);
  errno = cause;
  return errno_error(cause == ESRCH ? ErrorKind::kNotFound : ErrorKind::kEnforcement, what);
}

Error outside_cpuset(pid_t thread, const CpuSet& missing) {
  return {ErrorKind::kEnforcement,
          fmt::format("cannot bind thread {}: {}; widen the cpuset, or ask for CPUs in it", thread,
                      cpus_are(missing, "offline or outside its cpuset"))};
}

}  // namespace

Result<CpuSet> affinity_of(pid_t thread) {
  count_step();
  // The kernel refuses a buffer smaller than its own mask, and does not say how large that is.
  for (std::vector<uint64_t> words(kUsualWords);; words.resize(words.size() * 4)) {
    const long bytes =
        syscall(SYS_sched_getaffinity, thread, words.size() * sizeof(uint64_t), words.data());
    if (bytes >= 0) return CpuSet::from_words(words);
    if (errno != EINVAL || words.size() >= kMostWords) {
      return thread_error("read the mask of", thread);
    }
  }
}

Result<> set_affinity(pid_t thread, const CpuSet& cpus) {
  count_step();
  const std::span<const uint64_t> words = cpus.words();
  if (syscall(SYS_sched_setaffinity, thread, words.size_bytes(), words.data()) == 0) return Done{};
  if (errno == EINVAL) return outside_cpuset(thread, cpus);
  return thread_error("set the mask of", thread);
}

Result<> bind_thread(pid_t thread, const CpuSet& cpus) {
  BINDD_TRY(set_affinity(thread, cpus));
  BINDD_ASSIGN(const CpuSet mask, affinity_of(thread));
  if (mask == cpus) return Done{};
  if (!cpus.contains(mask)) {
    return Error{ErrorKind::kEnforcement,
                 fmt::format("thread {} was bound to {} but has {}: another program binds it",
                             thread, name_cpus(cpus), mask)};
  }
  const CpuSet missing = (cpus & online_cpus()) - mask;
  if (!missing.empty()) return outside_cpuset(thread, missing);
  return Done{};
}

}  // namespace bindd
