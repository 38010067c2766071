// job_submit_bindd: sizes each job for its request, and rejects a request that no node could meet.
// After any fault of its own it leaves the job as it is.
#include <exception>
#include <memory>

#include "agent/config/node_description.h"
#include "plugins/slurm/controller/submit/submit.h"
#include "plugins/slurm/internals/release.h"

namespace bindd::slurm {
namespace {

// Never freed, since other threads may still submit jobs while slurmctld exits.
const Cluster* the_cluster = nullptr;

// Why the job is rejected, or nothing.
std::string judge(job_desc_msg_t& job) {
  if (const std::string_view comment = text_of(job.comment); comment.starts_with(kDoctorsWord)) {
    return report_on_nodes(*the_cluster, trim(comment.substr(kDoctorsWord.size())));
  }
  const std::string word = request_word({job.spank_job_env, job.spank_job_env_size});
  if (word.empty()) return "";
  const Result<> sized = size_for_request(*the_cluster, word, job);
  return sized ? "" : printable(fmt::format("bindd: {}: {}", quote(word), sized.error().message));
}

}  // namespace
}  // namespace bindd::slurm

using namespace bindd::slurm;

extern "C" {

extern const char plugin_name[] = "bindd's sizing of jobs";
extern const char plugin_type[] = "job_submit/bindd";
// slurmctld does not start if a plugin names another version than its own.
uint32_t plugin_version = running_slurm_version();

int init() noexcept try {
  if (!is_built_for_this_slurm()) {
    error("bindd: %s, so no job is sized", describe_other_slurm().c_str());
  } else if (the_cluster == nullptr) {
    the_cluster = Cluster::load().release();
  }
  return SLURM_SUCCESS;
} catch (const std::exception& fault) {
  error("bindd: %s, so no job is sized", fault.what());
  return SLURM_SUCCESS;
}

int job_submit(job_desc_msg_t* job, uint32_t /*uid*/, char** message) noexcept try {
  const std::string reason = the_cluster == nullptr ? "" : judge(*job);
  if (reason.empty()) return SLURM_SUCCESS;
  if (message != nullptr) xstrfmtcat(*message, "%s%s", *message ? "\n" : "", reason.c_str());
  return ESLURM_REQUESTED_NODE_CONFIG_UNAVAILABLE;
} catch (const std::exception& fault) {
  error("bindd: %s; the job is not sized", fault.what());
  return SLURM_SUCCESS;
}

int job_modify(job_desc_msg_t* /*change*/, job_record_t* /*job*/, uint32_t /*uid*/,
               char** /*message*/) noexcept {
  return SLURM_SUCCESS;
}

}  // extern "C"
