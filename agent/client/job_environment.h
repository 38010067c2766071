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

// The variables that job_environment() sets only where they apply. Unset them beforehand.
inline constexpr std::array<const char*, 7> kOccasionalVariables = {
    "BINDD_SLOT",       "BINDD_PAIRS",   "BINDD_GPUS",  "BINDD_NICS",
    "BINDD_INFINIBAND", "BINDD_DEVICES", "BINDD_CORES",
};

// The variables that keep an MPI launcher inside a grant that has no cpuset. Set each variable only
// if the user has not set it.
Variables launcher_defaults(const Grant& grant);

// The value of HYDRA_BINDING, with a rank for each slot: "user:0+1,2+3", or "none" if unbound.
std::string hydra_binding(const Grant& grant, std::optional<int> slot);
// The value of OMP_PLACES, with a place for each core: "{0,4},{1,5}". The grant must have `cores`.
std::string omp_places(const Grant& grant, std::optional<int> slot);
// The number of places in omp_places().
int count_cores(const Grant& grant, std::optional<int> slot);
// The CPUs of each unit that has one of `letters`, left to right.
std::vector<CpuSet> units_of(const HostDescription& host, std::string_view letters);
inline std::vector<CpuSet> cores_of(const HostDescription& host) { return units_of(host, "CE"); }
// Gives each slot one rank. Open MPI numbers the cores of its cpuset, which are `visible_cores`.
std::string open_mpi_rankfile(const Grant& grant, std::optional<int> slot, std::string_view host,
                              std::span<const CpuSet> visible_cores);

}  // namespace bindd
