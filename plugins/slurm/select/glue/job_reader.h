// Reads the parts of a job's record that bindd's decisions need.
#pragma once

#include <cstdint>
#include <string>

#include "plugins/slurm/select/cons_tres.h"
#include "plugins/slurm/select/glue/bitmaps.h"

namespace bindd::slurm {

// cons_tres works out the CPUs for a job's GRES in its first test of the job.
Job read_job(const job_record_t& record, bitstr_t* offered, std::uint32_t min_nodes,
             std::uint32_t max_nodes);

bool takes_whole_nodes(const job_record_t& record);
bool has_fixed_cores(const job_record_t& record);
bool may_share_cores(const job_record_t& record);
bool wants_gpus(const job_record_t& record);
// How many threads of each core the job would use on a node.
int cpus_per_core(const job_record_t& record, int node_index);
// The GPUs that cons_tres has just chosen for the job on a node: "gpu:0,gpu:2".
std::string chosen_gpus(const job_record_t& record, int node_index);

}  // namespace bindd::slurm
