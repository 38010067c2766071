#include "cgroup/restrictions.h"

#include <linux/bpf.h>
#include <sys/syscall.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <filesystem>
#include <vector>

#include "agent/base/file.h"
#include "agent/base/text.h"
#include "cgroup/cpuset.h"
#include "cgroup/device_program.h"

namespace bindd {
namespace {

constexpr std::string_view kMemsLimitLabel = "mems_limit";

// The values of enum bpf_attach_type that belong to cgroups, up to Linux 6.12. They are numbers
// because the kernel that runs may be newer than the headers.
constexpr std::array kCgroupHooks = {0,  1,  2,  3,  6,  8,  9,  10, 11, 12, 13, 14, 15, 18, 19,
                                     20, 21, 22, 29, 30, 31, 32, 34, 43, 49, 50, 51, 52, 53};
constexpr size_t kMostPrograms = 256;

// hugetlb writes its largest number where the other controllers write "max".
bool is_unlimited(std::string_view value) {
  return value == "max" || parse_integer(value, INT64_MAX / 2, INT64_MAX);
}

// A line is one value, or a device or resource and its values: "8:0 rbps=max wbps=1000".
bool has_limit(std::string_view text) {
  for (const std::string_view line : split(text, '\n')) {
    const std::vector<std::string_view> words = split(line, ' ');
    for (size_t at = words.size() > 1 ? 1 : 0; at < words.size(); ++at) {
      const std::string_view value = words[at].substr(words[at].find('=') + 1);
      if (!value.empty() && !is_unlimited(value)) return true;
    }
  }
  return false;
}

// Every controller of v2 names its limits *.max or *.high, so a new controller is covered too.
bool restricts_on_v2(const std::string& directory, const std::string& file) {
  if (file == "cgroup.freeze" || file == "cpu.idle") return read_control(directory, file) != "0";
  if (file == "pids.max" || !(file.ends_with(".max") || file.ends_with(".high"))) return false;
  const Result<std::string> text = read_file(fmt::format("{}/{}", directory, file));
  if (!text) return true;
  return file == "cpu.max" ? !text->starts_with("max ") : has_limit(*text);
}

// On v1 a move concerns only the controllers that are mounted together with cpuset.
bool restricts_on_v1(const std::string& file) {
  return file.find('.') != std::string::npos && !file.starts_with("cpuset.") &&
         !file.starts_with("cgroup.");
}

// The ids of the programs that run at a hook for the cgroup's processes, its ancestors' included.
Result<std::vector<uint32_t>> programs_in_force(const UniqueFd& cgroup, int hook) {
  std::array<uint32_t, kMostPrograms> ids;
  bpf_attr call;
  std::memset(&call, 0, sizeof call);
  call.query.target_fd = cgroup.get();
  call.query.attach_type = hook;
  call.query.query_flags = BPF_F_QUERY_EFFECTIVE;
  call.query.prog_ids = reinterpret_cast<uintptr_t>(ids.data());
  call.query.prog_cnt = ids.size();
  if (syscall(SYS_bpf, BPF_PROG_QUERY, &call, sizeof call) == 0)
    return std::vector(ids.begin(), ids.begin() + call.query.prog_cnt);
  if (errno == EINVAL) return std::vector<uint32_t>();  // this kernel has no such hook
  return Error{ErrorKind::kEnforcement,
               fmt::format("whose BPF programs the agent cannot list ({}); give the agent the bpf "
                           "system call and CAP_NET_ADMIN, and before Linux 5.19 CAP_BPF",
                           std::strerror(errno))};
}

}  // namespace

CarriedLimits carried_limits(const Hierarchy& hierarchy, const std::string& directory,
                             const std::string& root) {
  CarriedLimits limits;
  const Result<CpuSet> offered = hierarchy.effective_mems(root);
  for (std::string at = directory; !is_within(root, at); at = parent_of(at)) {
    const Result<CpuSet> mems = hierarchy.effective_mems(at);
    if (limits.mems.empty() && mems && offered && !mems->contains(*offered)) limits.mems = *mems;
    if (const Result<int64_t> tasks = parse_integer(read_control(at, "pids.max"), 0, INT64_MAX))
      limits.max_tasks = std::min(limits.max_tasks, *tasks);
  }
  return limits;
}

CpuSet mems_limit_of(const std::string& directory) {
  const Result<CpuSet> limit = CpuSet::parse(read_label(directory, kMemsLimitLabel).value_or(""));
  return limit ? *limit : CpuSet();
}

bool keep_mems_limit(const Hierarchy& hierarchy, const std::string& directory,
                     const CpuSet& limit) {
  if (limit.empty()) return true;
  // Root may move a process from one grant to another that has other nodes.
  const Result<CpuSet> mems = hierarchy.effective_mems(directory);
  if (mems && !limit.contains(*mems)) return true;
  return write_label(directory, kMemsLimitLabel, within_mems_limit(directory, limit).to_string());
}

CpuSet within_mems_limit(const std::string& directory, const CpuSet& mems) {
  const CpuSet limit = mems.empty() ? mems : mems_limit_of(directory);
  if (limit.empty()) return mems;
  return limit.intersects(mems) ? limit & mems : limit;
}

Result<> check_no_limit(const Hierarchy& hierarchy, const std::string& directory) {
  std::error_code error;
  for (std::filesystem::directory_iterator entry(directory, error), end; entry != end;
       entry.increment(error)) {
    const std::string file = entry->path().filename();
    if (entry->is_directory(error)) continue;
    if (hierarchy.unified ? restricts_on_v2(directory, file) : restricts_on_v1(file))
      return Error{ErrorKind::kEnforcement, fmt::format("whose {} it would escape", file)};
  }
  if (!error) return Done{};
  return Error{ErrorKind::kEnforcement, "whose limits the agent cannot read: " + error.message()};
}

Result<> check_no_program_lost(const std::string& from, const std::string& to) {
  const UniqueFd source(open(from.c_str(), O_RDONLY | O_CLOEXEC));
  const UniqueFd target(open(to.c_str(), O_RDONLY | O_CLOEXEC));
  for (const int hook : kCgroupHooks) {
    BINDD_ASSIGN(const std::vector<uint32_t> programs, programs_in_force(source, hook));
    if (programs.empty()) continue;
    BINDD_ASSIGN(const std::vector<uint32_t> kept, programs_in_force(target, hook));
    for (const uint32_t program : programs) {
      // The grant that the process enters says anew which GPUs the process may open.
      if (std::ranges::count(kept, program) > 0 || name_of_program(program) == kGrantProgram)
        continue;
      return Error{ErrorKind::kEnforcement,
                   fmt::format("where BPF program {} restricts its {}", program,
                               hook == BPF_CGROUP_DEVICE ? "devices" : "sockets or system calls")};
    }
  }
  return Done{};
}

}  // namespace bindd
