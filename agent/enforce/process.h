// What /proc says of one process. Any fact may be out of date by the time that it is returned.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "agent/base/file.h"
#include "agent/base/result.h"
#include "agent/model/process_id.h"

namespace bindd {

struct ProcessStat {
  ProcessId id;
  std::string name;
  char state = '?';
  pid_t parent = 0;
  pid_t group = 0;
  pid_t session = 0;
  int threads = 0;
  int last_cpu = -1;
  bool is_kernel_thread = false;
  bool is_leader = false;  // false for every thread but the first of its process

  // A first thread that has exited shows as a zombie while the others run on.
  bool has_ended() const { return (state == 'Z' || state == 'X') && threads <= 1; }
};

std::string proc_path(pid_t pid, std::string_view file);

// Parses the text of /proc/PID/stat.
std::optional<ProcessStat> parse_process_stat(std::string_view text);
// Finds a live process. A zombie does not count, and neither does the id of a later thread.
std::optional<ProcessStat> find_process(pid_t pid);
// Also returns nothing if the pid has been reused.
std::optional<ProcessStat> find_process(const ProcessId& process);

// Without a free descriptor, nothing in /proc can be read, and every process seems to be gone. So
// check this before believing that a process is gone, as the next two functions do.
Result<> check_descriptors();
bool may_be_alive(const ProcessId& process);
// The error for a process that was not found: kNotFound, unless the agent had no descriptor.
Error no_such_process(pid_t pid);

// A pidfd, which is readable once the process has ended.
Result<UniqueFd> open_process(const ProcessId& process);
bool has_ended(const UniqueFd& pidfd);

std::vector<pid_t> all_pids();
std::vector<pid_t> threads_of(pid_t pid);
// Reads pids between blanks or line ends, as in cgroup.procs. A missing file has no pids.
std::vector<pid_t> read_pids(const std::string& path);

std::optional<uid_t> effective_uid_of(pid_t pid);
// Whether the real, effective and saved user are all `uid`, or the process is in a user namespace
// that `uid` made, as a rootless container's is. The kernel lets that user set its mask too.
bool belongs_to(pid_t pid, uid_t uid);
// Reads the environment that the process started with.
std::optional<std::string> variable_of(pid_t pid, std::string_view name);

}  // namespace bindd
