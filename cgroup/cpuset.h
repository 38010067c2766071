// Finds, makes and writes cpuset cgroups, on v1 and v2. libcgroup finds the hierarchy, modifies
// cgroups, and creates them on v1. The rest uses the files, because libcgroup's create changes
// ancestors on v2, its attach moves only one thread on v1, and its delete moves live processes.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <string_view>

#include "agent/enforce/hierarchy.h"

namespace bindd {

Result<Hierarchy> find_hierarchy();

// The cpuset starts with `cpus` and `mems`. On v1 neither set may be empty, and on v2 an empty set
// stands for the parent's set. A failure leaves nothing behind.
Result<> create_cpuset(const Hierarchy& hierarchy, const std::string& directory, const CpuSet& cpus,
                       const CpuSet& mems);
// `file` is cpuset.cpus or cpuset.mems. Nothing is written if the file already has that value,
// because a write resets the masks of the cgroup's threads.
Result<> write_list(const Hierarchy& hierarchy, const std::string& directory, const char* file,
                    const CpuSet& list);
// Like write_list(), for a cgroup that may have child cgroups.
Result<> resize_cpuset(const Hierarchy& hierarchy, const std::string& directory, const char* file,
                       const CpuSet& list);
// Fails unless the kernel gives the cgroup exactly the online CPUs of `cpus`. On v2, the kernel may
// accept a write that does not have this effect.
Result<> check_effective(const Hierarchy& hierarchy, const std::string& directory,
                         const CpuSet& cpus, const CpuSet& mems);

Result<> write_control(const std::string& directory, std::string_view file, std::string_view value);
// The file's text without its line end. The text is empty if the file cannot be read.
std::string read_control(const std::string& directory, std::string_view file);
// A list such as cpuset.cpus. The set is empty if the file cannot be read.
CpuSet read_cpus(const std::string& directory, std::string_view file);
// Whether a list of controllers, such as cgroup.controllers, contains `name`.
bool lists_controller(const std::string& directory, std::string_view file, std::string_view name);

// Moves all threads of the process.
Result<> move_process(pid_t pid, const std::string& directory);
// Removes the cgroup and its descendants. Returns false if it remains, as it does with processes.
bool remove_cgroup(const std::string& directory);

// A label is text that is kept with a cgroup, in an extended attribute.
bool write_label(const std::string& directory, std::string_view name, std::string_view text);
std::optional<std::string> read_label(const std::string& directory, std::string_view name);
void remove_label(const std::string& directory, std::string_view name);

}  // namespace bindd
