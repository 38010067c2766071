// The calls to slurmctld, for the release of Slurm's headers. MessageTimeout limits each call.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "agent/base/result.h"
#include "agent/base/time_text.h"

namespace bindd::slurm {

// What Slurm tells neither the prolog nor a step daemon.
struct JobDetails {
  // The first part of a heterogeneous job, or 0. Only that part can be requeued or ended.
  uint32_t het_leader = 0;
  int het_group = 0;
  std::optional<Milliseconds> time_limit;
  bool has_task_count = true;
  std::optional<int> tasks_per_node;
  int cpus_per_task = 1;
  bool exclusive = false;
  bool is_batch = false;
  bool requeueable = false;
  bool suspended = false;
  std::string admin_comment;
  // Slurm does tell these to a prolog.
  int tasks = 0;
  int restarts = 0;
  std::string reservation;
};

// A prolog must call this before it calls slurmctld. A step daemon need not.
void prepare_calls();

Result<JobDetails> load_job_details(uint32_t job);
// Puts `note` at the end of the job's AdminComment, in place of any earlier note.
Result<> leave_note(uint32_t job, const JobDetails& details, std::string_view note);
Result<> requeue(uint32_t job, bool hold);
// Ends a job on all its nodes, as FAILED. Its srun, salloc or batch script prints `reason`.
Result<> fail_job(uint32_t job, std::string_view reason);
Result<> kill_step(uint32_t job, uint32_t step);

}  // namespace bindd::slurm
