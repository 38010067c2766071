#include "plugins/slurm/controller.h"

#include <slurm/slurm.h>

#include <cerrno>
#include <memory>

#include "agent/base/text.h"

namespace bindd::slurm {
namespace {

constexpr std::string_view kNoteMark = "bindd: ";

Result<> outcome(int status, std::string_view action, uint32_t job) {
  if (status == SLURM_SUCCESS) return Done{};
  const char* cause = slurm_strerror(errno);
  return Error{ErrorKind::kUnreachable, fmt::format("cannot {} job {}: {}", action, job, cause)};
}

}  // namespace

Result<JobDetails> load_job_details(uint32_t job) {
  job_info_msg_t* answer = nullptr;
  BINDD_TRY(outcome(slurm_load_job(&answer, job, SHOW_ALL | SHOW_LOCAL), "look up", job));
  const std::unique_ptr<job_info_msg_t, void (*)(job_info_msg_t*)> owner(answer,
                                                                         slurm_free_job_info_msg);
  // The id of an array's last task, or of a heterogeneous job's first part, brings them all.
  for (const slurm_job_info_t& info : std::span(answer->job_array, answer->record_count)) {
    if (info.job_id != job) continue;
    return JobDetails{.time_limit_minutes = info.time_limit >= NO_VAL ? 0 : info.time_limit,
                      .tasks_per_node = info.ntasks_per_node >= NO_VAL16 ? 0 : info.ntasks_per_node,
                      .requeueable = info.batch_flag != 0 && info.requeue != 0,
                      .admin_comment = info.admin_comment == nullptr ? "" : info.admin_comment};
  }
  return Error{ErrorKind::kNotFound, fmt::format("slurmctld does not know job {}", job)};
}

Result<> leave_note(uint32_t job, const JobDetails& details, std::string_view note) {
  const std::string_view old = details.admin_comment;
  const std::string_view sites = trim(old.substr(0, old.find(kNoteMark)));
  std::string comment =
      fmt::format("{}{}{}{}", sites, sites.empty() ? "" : " ", kNoteMark, printable(note));
  job_desc_msg_t change;
  slurm_init_job_desc_msg(&change);
  change.job_id = job;
  change.admin_comment = comment.data();
  return outcome(slurm_update_job(&change), "comment on", job);
}

Result<> requeue(uint32_t job, bool hold) {
  // With JOB_RUNNING it does nothing if another of the job's nodes came first.
  const uint32_t flags = JOB_RUNNING | (hold ? JOB_REQUEUE_HOLD : 0);
  return outcome(slurm_requeue(job, flags), "requeue", job);
}

}  // namespace bindd::slurm
