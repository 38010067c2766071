#include "agent/enforce/process_tree.h"

#include <algorithm>
#include <ctime>
#include <numeric>
#include <set>

#include "agent/base/text.h"

namespace bindd {
namespace {

// Pids cannot go once round in this time, so a small step in the newest pid is what it seems.
constexpr std::chrono::seconds kTableLife{1};
constexpr pid_t kLongestStep = 512;
// A fork takes its pid before it shows in /proc, so the last few that were missing are tried again.
constexpr pid_t kUnfinishedForks = 8;

// The last field of /proc/loadavg; 0 if it is not to be had.
pid_t newest_pid() {
  const Result<std::string> text = read_file("/proc/loadavg");
  if (!text) return 0;
  const Result<int64_t> pid = parse_integer(split(*text, ' ').back(), 1, INT32_MAX);
  return pid ? static_cast<pid_t>(*pid) : 0;
}

bool is_young(const ProcessId& process) {
  timespec now{};
  clock_gettime(CLOCK_BOOTTIME, &now);
  const int64_t ticks = sysconf(_SC_CLK_TCK);
  const int64_t present = now.tv_sec * ticks + now.tv_nsec * ticks / 1'000'000'000;
  return present - static_cast<int64_t>(process.start_time) < kTableLife.count() * ticks;
}

}  // namespace

std::optional<std::vector<pid_t>> pids_since(const ProcessId& elder) {
  constexpr pid_t kFew = 32;
  const pid_t step = newest_pid() - elder.pid;
  if (step < 0 || step > kFew || !is_young(elder)) return std::nullopt;
  std::vector<pid_t> pids(step);
  std::iota(pids.begin(), pids.end(), elder.pid + 1);
  return pids;
}

ProcessTree::ProcessTree()
    : kernel_lists_children_(access("/proc/thread-self/children", R_OK) == 0) {}

std::vector<ProcessStat> ProcessTree::descendants_of(const ProcessId& root) {
  refresh_table();
  std::vector<ProcessStat> descendants;
  std::set<pid_t> family{root.pid};
  std::set<pid_t> seen{root.pid};
  std::vector<pid_t> queue{root.pid};
  for (size_t next = 0; next < queue.size(); ++next) {
    for (const pid_t pid : children_of(queue[next])) {
      if (!seen.insert(pid).second) continue;
      // Even one that has ended may lead to orphans that the family adopted.
      queue.push_back(pid);
      std::optional<ProcessStat> child = find_process(pid);
      if (!child || !family.contains(child->parent)) continue;
      family.insert(pid);
      descendants.push_back(*std::move(child));
    }
  }
  return descendants;
}

std::vector<pid_t> ProcessTree::possible_children(std::span<const pid_t> parents,
                                                  uint64_t start_time) {
  std::vector<pid_t> pids;
  if (kernel_lists_children_) {
    for (const pid_t parent : parents) {
      const std::vector<pid_t> children = children_of(parent);
      pids.insert(pids.end(), children.begin(), children.end());
    }
    return pids;
  }
  // The table does not see adoptions, so its parents are no guide here.
  refresh_table();
  for (const auto& [pid, row] : table_) {
    if (row.start_time >= start_time) pids.push_back(pid);
  }
  return pids;
}

std::vector<pid_t> ProcessTree::children_of_thread(pid_t process, pid_t thread) {
  if (kernel_lists_children_)
    return read_pids(proc_path(process, fmt::format("task/{}/children", thread)));
  if (thread != process) return {};
  refresh_table();
  return children_of(process);
}

std::vector<pid_t> ProcessTree::children_of(pid_t parent) const {
  std::vector<pid_t> children;
  if (kernel_lists_children_) {
    for (const pid_t thread : threads_of(parent)) {
      const std::vector<pid_t> own =
          read_pids(proc_path(parent, fmt::format("task/{}/children", thread)));
      children.insert(children.end(), own.begin(), own.end());
    }
  }
  for (const auto& [pid, row] : table_) {
    if (row.parent == parent) children.push_back(pid);
  }
  return children;
}

void ProcessTree::refresh_table() {
  if (kernel_lists_children_) return;
  const auto now = std::chrono::steady_clock::now();
  const pid_t before = newest_pid_;
  const pid_t newest = newest_pid();
  const pid_t step = newest - before;
  if (before == 0 || step < 0 || step > kLongestStep || now - scanned_at_ > kTableLife) {
    table_.clear();
    for (const pid_t pid : all_pids()) read_row(pid);
    scanned_at_ = now;
  } else {
    for (pid_t pid = std::max(before - kUnfinishedForks, 0) + 1; pid <= newest; ++pid) {
      if (pid > before || !table_.contains(pid)) read_row(pid);
    }
  }
  // This comes last, so that a call during a pause does not trust half a table.
  newest_pid_ = newest;
}

void ProcessTree::read_row(pid_t pid) {
  const std::optional<ProcessStat> stat = find_process(pid);
  if (stat && !stat->is_kernel_thread) table_[pid] = {stat->parent, stat->id.start_time};
}

}  // namespace bindd
