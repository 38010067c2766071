// Finding, making and writing cpuset cgroups, on v1 and v2. libcgroup finds the hierarchy, creates
// on v1 and modifies. The rest goes to the files: on v2 its create changes ancestors that are not
// ours, its attach moves one thread on v1, and its delete moves live processes.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <string_view>

#include "agent/enforce/hierarchy.h"

namespace bindd {

Result<Hierarchy> find_hierarchy();

// On v1 it starts with `cpus` and `mems`, which may not be empty there. On v2 an empty set stands
// for the parent's. Nothing is left behind by a failure.
Result<> create_cpuset(const Hierarchy& hierarchy, const std::string& directory, const CpuSet& cpus,
                       const CpuSet& mems);
// `file` is cpuset.cpus or cpuset.mems. Nothing is written if it has that value, because a write
// resets the masks of the cgroup's threads.
Result<> write_list(const Hierarchy& hierarchy, const std::string& directory, const char* file,
                    const CpuSet& list);
// The same for a cgroup that may have others below it.
Result<> resize_cpuset(const Hierarchy& hierarchy, const std::string& directory, const char* file,
                       const CpuSet& list);
// Fails unless the kernel gives the cgroup just the online ones of `cpus`. A write that v2 accepts
// need not have that effect.
Result<> check_effective(const Hierarchy& hierarchy, const std::string& directory,
                         const CpuSet& cpus, const CpuSet& mems);

Result<> write_control(const std::string& directory, std::string_view file, std::string_view value);
// Without the line end; empty if it cannot be read.
std::string read_control(const std::string& directory, std::string_view file);
// Whether a list of controllers, such as cgroup.controllers, has this one.
bool lists_controller(const std::string& directory, std::string_view file, std::string_view name);

// With all of its threads.
Result<> move_process(pid_t pid, const std::string& directory);
// With all below it. False if it is still there, as it is while it has processes.
bool remove_cgroup(const std::string& directory);

// Text that is kept with a cgroup, in an extended attribute.
bool write_label(const std::string& directory, std::string_view name, std::string_view text);
std::optional<std::string> read_label(const std::string& directory, std::string_view name);
void remove_label(const std::string& directory, std::string_view name);

}  // namespace bindd
