#include "agent/enforce/usage.h"

#include <sys/stat.h>

#include <algorithm>
#include <array>

#include "agent/base/text.h"

namespace bindd {
namespace {

constexpr size_t kLongestCommand = 256;

Milliseconds from_ticks(int64_t ticks) { return ticks * 1000 / sysconf(_SC_CLK_TCK); }

// What follows `label` in a file of lines or of fields, up to the next of `ends`.
std::optional<std::string_view> value_after(std::string_view text, std::string_view label,
                                            std::string_view ends) {
  const size_t at = text.find(label);
  if (at == std::string_view::npos) return std::nullopt;
  text.remove_prefix(at + label.size());
  return text.substr(0, text.find_first_of(ends));
}

// utime, stime, cutime and cstime, which are fields 14 to 17 in proc(5). A zombie has them too.
int64_t ticks_in(std::string_view stat) {
  const auto from_third = split(stat.substr(stat.rfind(") ") + 2), ' ');
  int64_t ticks = 0;
  for (const std::string_view field : std::span(from_third).subspan(14 - 3, 4)) {
    if (const Result<int64_t> number = parse_integer(field, 0, INT64_MAX / 8000)) ticks += *number;
  }
  return ticks;
}

bool is_in_group(pid_t pid, std::string_view group) {
  const Result<std::string> status = read_file(proc_path(pid, "status"));
  if (!status) return false;
  const auto has = [&](std::string_view label, char separator) {
    const auto groups = split(value_after(*status, label, "\n").value_or(""), separator);
    return std::ranges::count(groups, group) > 0;
  };
  return has("\nGid:\t", '\t') || has("\nGroups:\t", ' ');
}

bool shares_our_pids(pid_t pid) {
  struct stat theirs{};
  struct stat ours{};
  // An agent without privilege cannot look, and has no more to show than any user can see.
  return stat(proc_path(pid, "ns/pid").c_str(), &theirs) != 0 ||
         stat("/proc/self/ns/pid", &ours) != 0 || theirs.st_ino == ours.st_ino;
}

bool proc_shows_all(const std::string& mount_table, pid_t viewer) {
  const Result<std::string> mounts = read_file(mount_table);
  if (!mounts) return false;
  bool has_proc = false;
  for (const std::string_view line : split(*mounts, '\n')) {
    const std::optional<std::string_view> options = value_after(line, " /proc proc ", " ");
    if (!options) continue;
    has_proc = true;
    // The kernel lists hidepid only where it is on, and its strictest form spares no group.
    const std::optional<std::string_view> hiding = value_after(*options, "hidepid=", ",");
    const std::optional<std::string_view> group = value_after(*options, "gid=", ",");
    if (hiding && (hiding == "ptraceable" || !group || !is_in_group(viewer, *group))) return false;
  }
  return has_proc;
}

}  // namespace

std::string command_of(const ProcessId& process) {
  const Result<UniqueFd> file = open_to_read(proc_path(process.pid, "cmdline"));
  std::array<char, 4096> block;
  const ssize_t size = file ? read(file->get(), block.data(), block.size()) : 0;
  std::string_view words(block.data(), std::max<ssize_t>(size, 0));

  const std::string_view program = words.substr(0, words.find('\0'));
  const std::string_view name = program.substr(program.rfind('/') + 1);
  constexpr std::string_view kEndOfFlags("\0--\0", 4);
  if (const size_t at = words.find(kEndOfFlags);
      at != std::string_view::npos && (name == "bindctl" || name == "bindctl-tools")) {
    words.remove_prefix(at + kEndOfFlags.size());
  }
  while (words.ends_with('\0')) words.remove_suffix(1);

  size_t length = std::min(words.size(), kLongestCommand);
  while (length > 0 && length < words.size() && (words[length] & 0xc0) == 0x80) --length;  // UTF-8
  std::string command(words.substr(0, length));
  std::ranges::replace(command, '\0', ' ');
  return length < words.size() ? command + "..." : command;
}

// A user can mount a /proc that hides nothing, or appears to, so the host's must agree.
bool sees_all_processes(const ProcessId& viewer) {
  return shares_our_pids(viewer.pid) && proc_shows_all("/proc/self/mounts", viewer.pid) &&
         proc_shows_all(proc_path(viewer.pid, "mounts"), viewer.pid) && find_process(viewer);
}

Milliseconds start_of(const ProcessId& process) {
  return from_ticks(static_cast<int64_t>(process.start_time));
}

// The pid may have passed to another process since it was listed.
bool CpuTimeWalk::count(pid_t pid, const std::function<bool(const ProcessStat&)>& is_meant) {
  const Result<std::string> text = read_file(proc_path(pid, "stat"));
  const std::optional<ProcessStat> stat = text ? parse_process_stat(*text) : std::nullopt;
  if (!stat || !is_meant(*stat)) return false;
  ticks_ += ticks_in(*text);
  for (const pid_t thread : stat->threads > 1 ? threads_of(pid) : std::vector{pid})
    threads_.emplace_back(pid, thread);
  return true;
}

bool CpuTimeWalk::step() {
  const auto take = [](auto& list) {
    const auto last = list.back();
    list.pop_back();
    return last;
  };
  if (!threads_.empty()) {
    const auto [pid, thread] = take(threads_);
    for (const pid_t child : tree_->children_of_thread(pid, thread))
      children_.emplace_back(pid, child);
  } else if (!children_.empty()) {
    const std::pair<pid_t, pid_t> child = take(children_);
    count(child.second, [&](const ProcessStat& stat) { return stat.parent == child.first; });
  } else if (!roots_.empty()) {
    const ProcessId root = take(roots_);
    is_known_ &= count(root.pid, [&](const ProcessStat& stat) { return stat.id == root; });
  } else {
    return false;
  }
  return true;
}

std::optional<Milliseconds> CpuTimeWalk::time() const {
  if (!is_known_ || !roots_.empty() || !threads_.empty() || !children_.empty()) return std::nullopt;
  return from_ticks(ticks_);
}

std::optional<Milliseconds> cpu_time_of(const std::string& cgroup) {
  const Result<std::string> text = read_file(cgroup + "/cpu.stat");
  const auto value = text ? value_after(*text, "usage_usec ", "\n") : std::nullopt;
  if (!value) return std::nullopt;
  const Result<int64_t> microseconds = parse_integer(*value, 0, INT64_MAX);
  return microseconds ? std::optional(*microseconds / 1000) : std::nullopt;
}

MemoryUse memory_use_of(const std::string& cgroup) {
  MemoryUse use;
  if (cgroup.empty()) return use;
  // On v1, a container's runtime gives the cgroup the same path in the hierarchy of memory.
  constexpr std::string_view kCpusetsOfV1 = "/cgroup/cpuset/";
  std::string directory = cgroup;
  const size_t v1_at = directory.find(kCpusetsOfV1);
  if (v1_at != std::string::npos) directory.replace(v1_at, kCpusetsOfV1.size(), "/cgroup/memory/");
  const auto read = [&](std::string_view file, std::string_view key, int64_t& number) {
    const Result<std::string> text = read_file(fmt::format("{}/memory.{}", directory, file));
    const auto value = text ? value_after(*text, key, "\n") : std::nullopt;
    if (const auto parsed = parse_integer(value.value_or(""), 0, INT64_MAX)) number = *parsed;
  };
  read(v1_at == std::string::npos ? "max" : "limit_in_bytes", "", use.limit);
  read("current", "", use.present);
  read("peak", "", use.peak);
  read("events", "oom_kill ", use.oom_kills);
  return use;
}

}  // namespace bindd
