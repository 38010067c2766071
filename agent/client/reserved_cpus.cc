#include "agent/client/reserved_cpus.h"

#include <dirent.h>
#include <sched.h>
#include <unistd.h>

#include <climits>
#include <memory>
#include <vector>

#include "agent/base/file.h"
#include "agent/base/text.h"
#include "agent/model/topology.h"

namespace bindd {
namespace {

CpuSet with_sibling_threads(const CpuSet& cpus) {
  CpuSet cores = cpus;
  for (const int cpu : cpus) {
    const Result<std::string> list =
        read_file(fmt::format("/sys/devices/system/cpu/cpu{}/topology/thread_siblings_list", cpu));
    if (const Result<CpuSet> siblings = CpuSet::parse(list ? *list : "")) cores |= *siblings;
  }
  return cores;
}

void keep_thread_off(pid_t thread, const CpuSet& cores) {
  std::vector<uint64_t> words(kMaxThreads / 64);
  if (sched_getaffinity(thread, kMaxThreads / 8, reinterpret_cast<cpu_set_t*>(words.data())) != 0) {
    return;
  }
  CpuSet mask = CpuSet::from_words(words);
  // The scheduler's daemon may itself be pinned to them. The kernel cuts this down to the cpuset.
  if (cores.contains(mask)) mask = CpuSet::range(0, kMaxThreads - 1);
  mask -= cores;
  const std::span<const uint64_t> kept = mask.words();
  sched_setaffinity(thread, kept.size_bytes(), reinterpret_cast<const cpu_set_t*>(kept.data()));
}

}  // namespace

void keep_off_cores(pid_t pid, const CpuSet& reserved) {
  if (reserved.empty()) return;
  const CpuSet cores = with_sibling_threads(reserved);
  const std::string path = fmt::format("/proc/{}/task", pid == 0 ? getpid() : pid);
  const std::unique_ptr<DIR, int (*)(DIR*)> threads(opendir(path.c_str()), closedir);
  while (const dirent* entry = threads ? readdir(threads.get()) : nullptr) {
    if (const Result<int64_t> thread = parse_integer(entry->d_name, 1, INT_MAX)) {
      keep_thread_off(static_cast<pid_t>(*thread), cores);
    }
  }
}

}  // namespace bindd
