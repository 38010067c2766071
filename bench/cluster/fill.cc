// Makes an allocation for each line "NODE CORES MINUTES" of its input. Ten thousand runs of salloc
// would take many times as long.
#include <slurm/slurm.h>
#include <unistd.h>

#include <iostream>
#include <string>

int main() {
  slurm_init(nullptr);
  std::string node;
  std::string name = "filler";
  std::string folder = "/";
  for (unsigned cores = 0, minutes = 0; std::cin >> node >> cores >> minutes;) {
    job_desc_msg_t job;
    slurm_init_job_desc_msg(&job);
    job.name = name.data();
    job.work_dir = folder.data();
    job.req_nodes = node.data();
    job.num_tasks = job.min_nodes = job.max_nodes = job.immediate = 1;
    job.min_cpus = job.pn_min_cpus = job.cpus_per_task = cores;
    job.time_limit = minutes;
    job.user_id = getuid();
    job.group_id = getgid();
    resource_allocation_response_msg_t* allocation = nullptr;
    if (slurm_allocate_resources(&job, &allocation) != SLURM_SUCCESS) {
      slurm_perror(node.c_str());
      return 1;
    }
    slurm_free_resource_allocation_response_msg(allocation);
  }
}
