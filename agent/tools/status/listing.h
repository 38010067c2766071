// The words of a status: everything but the map. All text that comes out is printable().
#pragma once

#include <map>
#include <string>
#include <vector>

#include "agent/api/answers.h"
#include "agent/tools/status/host_map.h"

namespace bindd {

// "2 sockets, 8 cores, 16 threads: 10 free, 2 jobs"
std::string headline(const HostDescription& host, const HostStatus& status);
// Each job under the grants on the way down to it, so that a child comes right after its parent.
std::map<std::vector<GrantNumber>, const Grant*> jobs_by_lineage(const HostStatus& status);
// What an admin should know of the host and of each job.
std::vector<std::string> warnings_of(const HostStatus& status);
// "gpu:0 A, gpu:1 free", by the marks of their innermost holders; empty on a host without GPUs.
std::string gpu_holders(const HostDescription& host, const HostStatus& status, const Marks& marks);
// "12 C (cores), 1 X (L3 cache)", or "nothing".
std::string largest_requests(const HostStatus& status);

// "slurm:812"
std::string job_name(const Grant& grant);
// "0-7 gpu:0-3", or "unbound"
std::string holding_text(const Grant& job);
std::string user_name(int64_t uid);
// "2x4 C tight" for two slots of four cores: a binding without what is at its default.
std::string brief_request(std::string_view binding, int64_t slots);
std::string age_of(int64_t since, const HostStatus& status);

}  // namespace bindd
