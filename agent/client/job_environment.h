// What a job is told about its grant: its variables, and the forms that MPI and OpenMP read.
// A `slot` that the grant lacks means the whole grant, as all slots share it under -btype host.
#pragma once

#include <array>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "agent/api/answers.h"
#include "agent/gpus/runtime.h"
#include "agent/model/cpu_set.h"

namespace bindd {

// BINDD_JOB, BINDD_CPUS and the rest. They replace whatever the job inherited.
Variables job_environment(const Grant& grant, std::optional<int> slot);

// Those that job_environment() gives only where they apply. Unset them before setting its result.
inline constexpr std::array<const char*, 7> kOccasionalVariables = {
    "BINDD_SLOT",       "BINDD_PAIRS",   "BINDD_GPUS",  "BINDD_NICS",
    "BINDD_INFINIBAND", "BINDD_DEVICES", "BINDD_CORES",
};

// What keeps an MPI launcher inside a grant that no cpuset guards. Set only those that the user
// has not.
Variables launcher_defaults(const Grant& grant);

// For HYDRA_BINDING: "user:0+1,2+3", one rank a slot; "none" if the job is unbound.
std::string hydra_binding(const Grant& grant, std::optional<int> slot);
// For OMP_PLACES: "{0,4},{1,5}", one place a core. The grant must have `cores`.
std::string omp_places(const Grant& grant, std::optional<int> slot);
// How many places that is.
int count_cores(const Grant& grant, std::optional<int> slot);
// The CPUs of each unit that has one of `letters`, left to right.
std::vector<CpuSet> units_of(const HostDescription& host, std::string_view letters);
inline std::vector<CpuSet> cores_of(const HostDescription& host) { return units_of(host, "CE"); }
// One rank a slot. Open MPI numbers the cores that its cpuset shows it: `visible_cores`, in order.
std::string open_mpi_rankfile(const Grant& grant, std::optional<int> slot, std::string_view host,
                              std::span<const CpuSet> visible_cores);

}  // namespace bindd
