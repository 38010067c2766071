// What the kernel says of a process's command, and of the CPU time that processes and cgroups used.
#pragma once

#include <optional>
#include <string>

#include "agent/base/time_text.h"
#include "agent/enforce/process_tree.h"

namespace bindd {

// Its words with blanks between them, and cut short if they are many. For a bindctl that is about
// to become a command, it is that command. Empty if the process has ended.
std::string command_of(const ProcessId& process);
// Whether the /proc that this process sees shows other users' processes.
bool sees_all_processes(const ProcessId& viewer);

// On the clock that counts from boot.
Milliseconds start_of(const ProcessId& process);

// Of the process, its descendants, and all that they have waited for. The kernel can tell this
// until the parent has collected the process's exit status.
std::optional<Milliseconds> cpu_time_of(const ProcessId& process, ProcessTree& tree);
// Of all that ever ran in a cgroup. Only cgroup v2 counts this beside a cpuset.
std::optional<Milliseconds> cpu_time_of(const std::string& cgroup);

}  // namespace bindd
