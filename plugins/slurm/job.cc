#include "plugins/slurm/job.h"

#include <unistd.h>

#include "agent/base/text.h"
#include "plugins/slurm/controller.h"
#include "plugins/slurm/job_record.h"
#include "plugins/slurm/slurms_choice.h"
#include "plugins/slurm/submission.h"
#include "plugins/slurm/translate.h"

namespace bindd::slurm {
namespace {

int own_number(const std::string& variable) {
  const Result<int64_t> number = parse_integer(own_variable(variable), 0, INT32_MAX);
  return number ? static_cast<int>(*number) : 0;
}

// Binds one job on this node, and notes the outcome in its record.
class Admission {
 public:
  Admission(spank_t spank, const JobDetails& details, JobRecord& record)
      : spank_(spank), details_(details), record_(record), cgroup_(job_cgroup_directory(spank)) {}

  Result<> run(const Site& site) {
    BINDD_ASSIGN(request_, parse_users_request(record_.request));
    BINDD_ASSIGN(cpus_per_node_,
                 parse_cpus_per_node(record_.cpus_per_node).context("SLURM_JOB_CPUS_PER_NODE"));
    BINDD_ASSIGN(Client agent, site.connect());
    BINDD_ASSIGN(const std::optional<CpuSet> chosen, slurms_choice(spank_, Scope::kJob, agent));
    return chosen ? record_slurms_choice(agent, *chosen) : let_agent_choose(agent);
  }

 private:
  Result<> let_agent_choose(Client& agent) {
    json::object parameters = request_.empty() ? json::object{{"implicit", true}} : sized(request_);
    const int cores = counted_cores(spank_, Scope::kJob).size();
    parameters["counted"] = cores;
    // If Slurm's CPUs and cores are as many, slurm.conf may be passing threads off as cores.
    if (cpus_per_node_.at(node()) > cores) parameters["counted_unit"] = "core";
    BINDD_ASSIGN(const bool bound, acquire(agent, std::move(parameters)));
    if (!bound) return Done{};
    if (!cgroup_.empty()) {
      BINDD_TRY(agent.call("Attach", {{"job", record_.job},
                                      {"source", kSource},
                                      {"pid", getpid()},
                                      {"in_place", true},
                                      {"cgroup", cgroup_}}));
    }
    record_.chooser = Chooser::kAgent;
    return Done{};
  }

  Result<> record_slurms_choice(Client& agent, const CpuSet& cpus) {
    json::object parameters = request_.empty() ? json::object() : sized(without_window(request_));
    parameters["cpus"] = cpus.to_string();
    parameters["overlap"] = true;
    BINDD_ASSIGN(const bool bound, acquire(agent, std::move(parameters)));
    if (bound) record_.chooser = Chooser::kSlurm;
    return Done{};
  }

  // Whether the job now holds CPUs.
  Result<bool> acquire(Client& agent, json::object parameters) const {
    parameters["job"] = record_.job;
    parameters["source"] = kSource;
    parameters["uid"] = item<uid_t>(spank_, S_JOB_UID);
    parameters["attempt"] = record_.restarts;
    if (!cgroup_.empty()) parameters["cgroup"] = cgroup_;
    if (!record_.gpus.empty()) parameters["gpus"] = record_.gpus;
    if (!record_.reservation.empty()) parameters["reservation"] = record_.reservation;
    if (details_.time_limit_minutes > 0) {
      parameters["walltime"] = fmt::to_string(details_.time_limit_minutes * 60);
    }
    BINDD_ASSIGN(const json::object grant, agent.call("Acquire", parameters));
    return holds_cpus(grant);
  }

  // The request, with a slot for each task that may run here unless it gives a number itself.
  json::object sized(const PartialRequest& request) const {
    json::object parameters = to_json(request);
    parameters.emplace("slots", details_.tasks_per_node > 0
                                    ? details_.tasks_per_node
                                    : tasks_on_node(record_.tasks, cpus_per_node_, node()));
    return parameters;
  }

  size_t node() const { return item<uint32_t>(spank_, S_JOB_NODEID); }

  spank_t spank_;
  const JobDetails& details_;
  JobRecord& record_;
  std::string cgroup_;
  PartialRequest request_;
  std::vector<int> cpus_per_node_;
};

// Another node, or this one later, may fit the job. One that stays fails at its first task here.
Result<> send_back(uint32_t job, const JobDetails& details, const JobRecord& record,
                   const Error& error, int max_requeues) {
  const bool ends =
      !details.requeueable || error.kind == ErrorKind::kInvalid || error.kind == ErrorKind::kDenied;
  const bool hold = record.restarts >= max_requeues;
  const std::string_view fate = ends ? "" : hold ? "; held" : "; requeued";
  const Result<> noted = leave_note(job, details, fmt::format("{}{}", record.refusal, fate));
  return ends ? noted : requeue(job, hold);
}

}  // namespace

bool holds_cpus(const json::object& grant) {
  return !grant.contains("unbound") && !cpus_at(grant, "cpus").empty();
}

std::string describe_failure(const Error& error) {
  const std::string_view refusal = error.kind == ErrorKind::kBusy    ? "busy: "
                                   : error.kind == ErrorKind::kNever ? "never: "
                                                                     : "";
  return fmt::format("{}: {}{}", own_variable("SLURMD_NODENAME"), refusal, error.message);
}

Result<> record_job(spank_t spank, const Site& site) {
  const JobRecord record = {.job = fmt::to_string(item<uint32_t>(spank, S_JOB_ID)),
                            .request = own_variable(fmt::format("SPANK_{}", kJobRequestVariable)),
                            .cpus_per_node = own_variable("SLURM_JOB_CPUS_PER_NODE"),
                            .gpus = gpu_devices(own_variable("SLURM_JOB_GPUS")),
                            .reservation = own_variable("SLURM_JOB_RESERVATION"),
                            .tasks = own_number("SLURM_JOB_NTASKS"),
                            .restarts = own_number("SLURM_JOB_RESTART_COUNT")};
  return record.save(site);
}

Result<> admit_job(spank_t spank, const Site& site) {
  const auto job = item<uint32_t>(spank, S_JOB_ID);
  BINDD_ASSIGN(JobRecord record, JobRecord::load(site, fmt::to_string(job)));
  const Result<JobDetails> loaded = load_job_details(job);
  if (!loaded) log_error(loaded.error().message);
  const JobDetails details = loaded ? *loaded : JobDetails();

  const Result<> admitted = Admission(spank, details, record).run(site);
  record.decided = true;
  if (!admitted && site.stops_work(admitted.error(), !record.request.empty())) {
    record.refusal = describe_failure(admitted.error());
  }
  BINDD_TRY(record.save(site));
  if (admitted) return Done{};
  log_error(fmt::format(
      "job {}{}{}", job,
      record.refusal.empty() ? " runs unbound: " : " is refused: ", admitted.error().message));
  if (record.refusal.empty()) return Done{};
  return send_back(job, details, record, admitted.error(), site.config.adapters.max_requeues);
}

Result<> release_job(spank_t spank, const Site& site) {
  const std::string job = fmt::to_string(item<uint32_t>(spank, S_JOB_ID));
  JobRecord::remove(site, job);
  BINDD_ASSIGN(Client agent, site.connect());
  // Slurm now counts the cores as free, so what outlived a killed step daemon may not keep them.
  BINDD_TRY(agent.call("Release", {{"job", job}, {"source", kSource}, {"force", true}}));
  return Done{};
}

}  // namespace bindd::slurm
