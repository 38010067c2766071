#include "plugins/slurm/step.h"

#include <slurm/slurm.h>
#include <unistd.h>

#include "agent/base/file.h"
#include "agent/base/text.h"
#include "agent/client/job_environment.h"
#include "agent/client/memory_policy.h"
#include "agent/enforce/affinity.h"
#include "plugins/slurm/job.h"
#include "plugins/slurm/slurms_choice.h"
#include "plugins/slurm/submission.h"
#include "plugins/slurm/translate.h"

namespace bindd::slurm {
namespace {

// A task's standard error is the job's output by now.
void tell_user(std::string_view message) {
  write_all(STDERR_FILENO, fmt::format("bindd: {}\n", printable(message)));
}

int local_tasks(spank_t spank) {
  return std::max(1, static_cast<int>(item<uint32_t>(spank, S_JOB_LOCAL_TASK_COUNT)));
}

json::object as_counted(spank_t spank) {
  const int tasks = local_tasks(spank);
  const Share share = share_of_task(tasks, counted_cores(spank, Scope::kStep).size(),
                                    item<uint16_t>(spank, S_JOB_NCPUS));
  return {{"implicit", true}, {"counted", tasks * share.each}, {"counted_unit", share.unit}};
}

Result<> apply_memory_policy(const json::object& grant) {
  if (!grant.contains("memory_policy")) return Done{};
  PartialRequest policy;
  BINDD_TRY(policy.set("bmem", text_at(grant, "memory_policy")));
  BINDD_ASSIGN(const Request request, policy.checked());
  return set_own_memory_policy(request.memory, cpus_at(grant, "memory_nodes"));
}

void set_variables(spank_t spank, const json::object& grant, std::optional<int> slot) {
  for (const char* name : kOccasionalVariables) spank_unsetenv(spank, name);
  for (const auto& [name, value] : job_environment(*decode_answer<Grant>(grant), slot)) {
    spank_setenv(spank, name.c_str(), value.c_str(), /*overwrite=*/1);
  }
}

}  // namespace

void Step::connect(spank_t spank) {
  if (const Result<> read = read_request(spank); !read) return fail(read.error());
  refusal_ = record_.refusal;
  if (!refusal_.empty()) return;
  if (record_.chooser == Chooser::kNobody && (joins_ || !asked_)) return;
  Result<Client> agent = site_.connect();
  if (!agent) return fail(agent.error());
  agent_ = *std::move(agent);
}

Result<> Step::read_request(spank_t spank) {
  const auto step = item<uint32_t>(spank, S_JOB_STEPID);
  is_script_ = step == SLURM_BATCH_SCRIPT || step == SLURM_INTERACTIVE_STEP;
  const std::string own_word = is_script_ ? "" : step_variable(spank, kStepRequestVariable);
  joins_ = is_script_ || !step_variable(spank, kStepJoinsVariable).empty();
  spank_unsetenv(spank, kStepRequestVariable);
  spank_unsetenv(spank, kStepJoinsVariable);
  // Until the record says so, the submitter's copy shows whether the job asked.
  asked_ = !own_word.empty() ||
           !step_variable(spank, fmt::format("SLURM_SPANK_{}", kJobRequestVariable)).empty();

  Result<JobRecord> record =
      JobRecord::load(site_, fmt::to_string(item<uint32_t>(spank, S_JOB_ID)));
  if (!record || !record->decided) {
    return Error{ErrorKind::kUnreachable,
                 record ? "the job has no extern step; slurm.conf needs PrologFlags=Contain"
                        : record.error().message};
  }
  record_ = *std::move(record);
  asked_ = !own_word.empty() || !record_.request.empty();
  if (!record_.refusal.empty()) return Done{};
  BINDD_ASSIGN(const PartialRequest jobs, parse_users_request(record_.request));
  BINDD_ASSIGN(const PartialRequest own, parse_users_request(own_word));
  request_ = step_request(jobs, own);
  return Done{};
}

void Step::acquire(spank_t spank) {
  if (!agent_) return;
  const Result<> bound = joins_ ? join_job() : acquire_own(spank);
  // The tasks must not inherit root's connection.
  agent_.reset();
  if (!bound) fail(bound.error());
}

Result<> Step::join_job() {
  grant_.clear();
  if (record_.chooser == Chooser::kNobody) return Done{};
  BINDD_ASSIGN(grant_, agent_->call("Status", {{"job", record_.job}, {"source", kSource}}));
  if (!is_script_) return Done{};
  // Of a set that Slurm chose, the request may select only a part.
  CpuSet selected;
  for (const json::value& slot : array_at(grant_, "slots")) {
    BINDD_ASSIGN(const CpuSet cpus, CpuSet::parse(slot.as_string()));
    selected |= cpus;
  }
  if (!selected.empty()) grant_["cpus"] = selected.to_string();
  return Done{};
}

Result<> Step::acquire_own(spank_t spank) {
  const std::string id = fmt::format("{}.{}", record_.job, item<uint32_t>(spank, S_JOB_STEPID));
  json::object parameters = asked_ ? as_requested(spank) : as_counted(spank);
  parameters["job"] = id;
  parameters["source"] = own_source();
  parameters["uid"] = item<uid_t>(spank, S_JOB_UID);
  parameters["pid"] = getpid();
  parameters["slots"] = local_tasks(spank);
  if (record_.chooser == Chooser::kNobody) {
    parameters["counted"] = counted_cores(spank, Scope::kStep).size();
  } else {
    parameters["parent"] = record_.job;
  }
  BINDD_ASSIGN(std::optional<CpuSet> allowed, slurms_choice(spank, Scope::kStep, *agent_));
  if (allowed) {
    if (parameters.contains("allowed")) *allowed &= cpus_at(parameters, "allowed");
    if (allowed->empty()) return Error{ErrorKind::kNever, "-allowed has none of the step's CPUs"};
    parameters["allowed"] = allowed->to_string();
  }
  // There is one deadline for the queue, and one for the agent's answer after it.
  agent_->set_timeout(2 * site_.config.adapters.timeout);
  BINDD_ASSIGN(grant_, agent_->call("Acquire", parameters));
  own_binding_ = id;
  if (holds_cpus(grant_)) return Done{};
  joins_ = true;
  return join_job();
}

json::object Step::as_requested(spank_t spank) const {
  json::object parameters = to_json(request_);
  const std::string gpus = gpu_devices(step_variable(spank, "SLURM_STEP_GPUS"));
  if (!gpus.empty()) parameters["gpus"] = gpus;
  // The srun before this one returns a moment before its step lets go of its slots.
  parameters["wait"] = true;
  parameters["timeout"] = static_cast<double>(site_.config.adapters.timeout) / 1000;
  return parameters;
}

void Step::fail(const Error& error) {
  grant_.clear();
  const bool stops = site_.stops_work(error, asked_);
  if (stops) refusal_ = describe_failure(error);
  // Not as an error, which Slurm would copy to the output of a job that goes on.
  slurm_info("bindd: %s: %s", stops ? "step refused" : "step left as it is",
             printable(error.message).c_str());
}

std::string_view Step::own_source() const {
  return record_.chooser == Chooser::kNobody ? "slurm-step" : kSource;
}

std::optional<int> Step::slot_of_task(spank_t spank) const {
  const size_t slots = array_at(grant_, "slots").size();
  if (joins_ || slots == 0) return std::nullopt;
  return static_cast<int>(item<int>(spank, S_TASK_ID) % slots);
}

bool Step::leaves_masks_alone() const {
  return joins_ && !is_script_ && record_.chooser == Chooser::kSlurm;
}

Result<> Step::watch_task(spank_t spank) {
  if (grant_.empty() || agent_lost_ || leaves_masks_alone()) return Done{};
  const bool in_jobs_cgroup = !job_cgroup_directory(spank).empty();
  // A cgroup that is confined in place already shows the agent the job's processes.
  if (joins_ && in_jobs_cgroup && record_.chooser == Chooser::kAgent) return Done{};
  json::object parameters = {{"job", joins_ ? record_.job : own_binding_},
                             {"source", joins_ ? kSource : own_source()},
                             {"pid", item<pid_t>(spank, S_TASK_PID)},
                             {"mask_only", in_jobs_cgroup || record_.chooser == Chooser::kSlurm}};
  if (const std::optional<int> slot = slot_of_task(spank)) parameters["slot"] = *slot;
  // A step of many tasks waits out one deadline, not one for each.
  agent_lost_ = true;
  BINDD_ASSIGN(Client agent, site_.connect());
  BINDD_TRY(agent.call("Attach", parameters));
  agent_lost_ = false;
  return Done{};
}

Result<> Step::enter_task(spank_t spank) const {
  if (!refusal_.empty()) return invalid(refusal_);
  const std::optional<int> slot = slot_of_task(spank);
  set_variables(spank, grant_, slot);
  if (grant_.empty()) return Done{};
  if (asked_ && item<int>(spank, S_TASK_ID) == 0) {
    tell_user(fmt::format("{}: {} has CPUs {}, {}, for {}", own_variable("SLURMD_NODENAME"),
                          text_at(grant_, "job"), text_at(grant_, "cpus"),
                          text_at(grant_, "topology"),
                          joins_ ? record_.request : text_at(grant_, "binding")));
  }
  if (text_at(grant_, "instance") != "set" || leaves_masks_alone()) return Done{};
  const json::value& cpus = slot ? array_at(grant_, "slots").at(*slot) : grant_.at("cpus");
  BINDD_ASSIGN(const CpuSet mask, CpuSet::parse(cpus.as_string()));
  Result<> bound = bind_thread(0, mask);
  if (bound) bound = apply_memory_policy(grant_);
  return asked_ ? bound : Done{};
}

Result<> Step::release() {
  if (own_binding_.empty()) return Done{};
  BINDD_ASSIGN(Client agent, site_.connect());
  BINDD_TRY(agent.call("Release", {{"job", own_binding_}, {"source", own_source()}}));
  return Done{};
}

}  // namespace bindd::slurm
