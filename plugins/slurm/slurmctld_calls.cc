#include "plugins/slurm/slurmctld_calls.h"

#include <slurm/slurm.h>
#include <sys/wait.h>

#include <cerrno>
#include <csignal>
#include <memory>
#include <span>

#include "agent/base/text.h"

namespace bindd::slurm {
namespace {

constexpr std::string_view kNoteMark = "bindd: ";

// From 25.11 on, one call after another names a job by a slurm_step_id_t.
#if SLURM_VERSION_NUMBER >= SLURM_VERSION_NUM(25, 11, 0)
slurm_step_id_t step_id(uint32_t job, uint32_t step = NO_VAL) {
  return {.sluid = 0, .job_id = job, .step_het_comp = NO_VAL, .step_id = step};
}
void name_job(job_desc_msg_t& change, uint32_t job) { change.step_id = step_id(job); }
int complete_job(uint32_t job, uint32_t status) {
  slurm_step_id_t id = step_id(job);
  return slurm_complete_job(&id, status);
}
int signal_step(uint32_t job, uint32_t step, uint16_t signal) {
  slurm_step_id_t id = step_id(job, step);
  return slurm_kill_job_step(&id, signal, 0);
}
#else
void name_job(job_desc_msg_t& change, uint32_t job) { change.job_id = job; }
int complete_job(uint32_t job, uint32_t status) { return slurm_complete_job(job, status); }
int signal_step(uint32_t job, uint32_t step, uint16_t signal) {
#if SLURM_VERSION_NUMBER >= SLURM_VERSION_NUM(23, 11, 0)
  return slurm_kill_job_step(job, step, signal, 0);
#else
  return slurm_kill_job_step(job, step, signal);
#endif
}
#endif

#if SLURM_VERSION_NUMBER >= SLURM_VERSION_NUM(26, 5, 0)
slurm_step_id_t job_name(uint32_t job) { return step_id(job); }
uint32_t id_of(const slurm_job_info_t& info) { return info.step_id.job_id; }
#else
uint32_t job_name(uint32_t job) { return job; }
uint32_t id_of(const slurm_job_info_t& info) { return info.job_id; }
#endif

Result<> outcome(int status, std::string_view action, uint32_t job) {
  if (status == SLURM_SUCCESS) return Done{};
  const char* cause = slurm_strerror(errno);
  return Error{ErrorKind::kUnreachable, fmt::format("cannot {} job {}: {}", action, job, cause)};
}

JobDetails details_of(const slurm_job_info_t& info) {
  const auto given = [](uint16_t number) { return number < NO_VAL16 ? number : 0; };
  JobDetails details{.het_leader = info.het_job_id,
                     .het_group = info.het_job_id == 0 ? 0 : static_cast<int>(info.het_job_offset),
                     .has_task_count = (info.bitflags & JOB_NTASKS_SET) != 0 ||
                                       given(info.ntasks_per_node) > 0 ||
                                       info.num_tasks > info.num_nodes,
                     .cpus_per_task = std::max(1, given(info.cpus_per_task)),
                     .exclusive = info.shared == JOB_SHARED_NONE,
                     .is_batch = info.batch_flag != 0,
                     .requeueable = info.batch_flag != 0 && info.requeue != 0,
                     .suspended = (info.job_state & JOB_STATE_BASE) == JOB_SUSPENDED,
                     .admin_comment = info.admin_comment == nullptr ? "" : info.admin_comment,
                     .tasks = info.num_tasks < NO_VAL ? static_cast<int>(info.num_tasks) : 0,
                     .restarts = given(info.restart_cnt),
                     .reservation = info.resv_name == nullptr ? "" : info.resv_name};
  if (given(info.ntasks_per_node) > 0) details.tasks_per_node = info.ntasks_per_node;
  if (info.time_limit > 0 && info.time_limit < NO_VAL) {
    details.time_limit = Milliseconds{info.time_limit} * 60'000;
  }
  return details;
}

job_desc_msg_t no_change(uint32_t job) {
  job_desc_msg_t change;
  slurm_init_job_desc_msg(&change);
  name_job(change, job);
  return change;
}

}  // namespace

void prepare_calls() { slurm_init(nullptr); }

Result<JobDetails> load_job_details(uint32_t job) {
  job_info_msg_t* answer = nullptr;
  BINDD_TRY(outcome(slurm_load_job(&answer, job_name(job), SHOW_ALL | SHOW_LOCAL), "look up", job));
  const std::unique_ptr<job_info_msg_t, void (*)(job_info_msg_t*)> owner(answer,
                                                                         slurm_free_job_info_msg);
  // The id of an array's last task, or of a heterogeneous job's first part, brings them all.
  for (const slurm_job_info_t& info : std::span(answer->job_array, answer->record_count)) {
    if (id_of(info) == job) return details_of(info);
  }
  return Error{ErrorKind::kNotFound, fmt::format("slurmctld does not know job {}", job)};
}

Result<> leave_note(uint32_t job, const JobDetails& details, std::string_view note) {
  const std::string_view old = details.admin_comment;
  const std::string_view sites = trim(old.substr(0, old.find(kNoteMark)));
  std::string comment =
      fmt::format("{}{}{}{}", sites, sites.empty() ? "" : " ", kNoteMark, printable(note));
  job_desc_msg_t change = no_change(job);
  change.admin_comment = comment.data();
  return outcome(slurm_update_job(&change), "comment on", job);
}

Result<> requeue(uint32_t job, bool hold) {
  // With JOB_RUNNING it does nothing if another of the job's nodes came first.
  const uint32_t flags = JOB_RUNNING | (hold ? JOB_REQUEUE_HOLD : 0);
  return outcome(slurm_requeue(job_name(job), flags), "requeue", job);
}

Result<> fail_job(uint32_t job, std::string_view reason) {
  std::string message = fmt::format("{}{}", kNoteMark, printable(reason));
  // There may be nobody to hear it yet, and the job must end all the same.
  slurm_notify_job(job_name(job), message.data());
  return outcome(complete_job(job, W_EXITCODE(1, 0)), "end", job);
}

Result<> kill_step(uint32_t job, uint32_t step) {
  return outcome(signal_step(job, step, SIGKILL), "end a step of", job);
}

}  // namespace bindd::slurm
