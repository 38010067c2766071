// The calls to slurmctld. Slurm's MessageTimeout bounds each.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "agent/base/result.h"

namespace bindd::slurm {

// What Slurm tells neither the prolog nor a step daemon.
struct JobDetails {
  int64_t time_limit_minutes = 0;  // 0: none
  int tasks_per_node = 0;          // 0: not given
  bool requeueable = false;
  std::string admin_comment;
};

Result<JobDetails> load_job_details(uint32_t job);
// Ends the job's AdminComment with `note`, in place of any earlier one.
Result<> leave_note(uint32_t job, const JobDetails& details, std::string_view note);
Result<> requeue(uint32_t job, bool hold);

}  // namespace bindd::slurm
