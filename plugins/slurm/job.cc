#include "plugins/slurm/job.h"

#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include "agent/base/backoff.h"
#include "agent/base/environment.h"
#include "agent/base/file.h"
#include "agent/base/text.h"
#include "agent/client/task_share.h"
#include "plugins/slurm/cgroups.h"
#include "plugins/slurm/job_record.h"
#include "plugins/slurm/slurmctld_calls.h"
#include "plugins/slurm/submission.h"
#include "plugins/slurm/suspension.h"
#include "plugins/slurm/translate.h"

namespace bindd::slurm {
namespace {

constexpr Milliseconds kLongestAsUser = 10'000;

int prolog_number(const char* variable) {
  const Result<int64_t> number = parse_integer(environment(variable), 0, INT32_MAX);
  return number ? static_cast<int>(*number) : 0;
}

// What the step daemon has loaded cannot disagree with the configuration in force, as a file can.
bool has_task_affinity() {
  const Result<std::string> maps = read_file("/proc/self/maps");
  return maps && maps->find("/task_affinity.so") != std::string::npos;
}

// One that is decided is left from an earlier run of the job.
JobRecord unfinished_record(spank_t spank, const Settings& settings) {
  const auto job = item<uint32_t>(spank, S_JOB_ID);
  Result<JobRecord> record = JobRecord::load(settings, job);
  if (record && !record->decided) return *std::move(record);
  JobRecord::remove(settings, job);
  return {.job = job};
}

// Gathers one job's facts, and carries out the verdict on them.
class JobStart {
 public:
  JobStart(const Settings& settings, JobRecord record)
      : settings_(settings), record_(std::move(record)), adapter_(settings.adapter()) {}

  Result<> run() {
    log_failure(load_details());
    facts_ = {.id = record_.id(),
              .owner = record_.owner,
              .request = record_.request,
              .walltime = details_.time_limit,
              .gpus = record_.gpus,
              .reservation = record_.reservation,
              .requeues = record_.restarts,
              .may_requeue = details_.requeueable,
              .anchor_cgroup = record_.cgroup};
    if (!record_.slurms_cpus.empty()) facts_.cpus = record_.slurms_cpus;
    const Result<> gathered = gather_share();
    const Verdict verdict = gathered ? adapter_.start(facts_, cgroup_to_confine())
                                     : adapter_.give_up(facts_, gathered.error());
    const std::string message = verdict.message.empty() ? "" : on_this_node(verdict.message);
    record_.decided = true;
    record_.is_bound = verdict.is_bound();
    record_.slurm_chose = facts_.cpus.has_value();
    (verdict.action == Action::kRun ? record_.unbound : record_.refusal) = message;
    log_failure(record_.save(settings_));
    return message.empty() ? put_on_record(verdict) : carry_out(verdict, message);
  }

 private:
  Result<> load_details() {
    BINDD_ASSIGN(details_, load_job_details(record_.job));
    record_.het_leader = details_.het_leader;
    record_.het_group = details_.het_group;
    record_.cpus_per_task = details_.cpus_per_task;
    if (!record_.has_prolog) {
      record_.tasks = details_.tasks;
      record_.restarts = details_.restarts;
      record_.reservation = details_.reservation;
      // All parts have one environment, and so one request in it.
      if (details_.het_group != 0) record_.request.clear();
    }
    return Done{};
  }

  // Slurm cannot append to a comment, so the last of a job's nodes to write is the one that stays.
  Result<> put_on_record(const Verdict& verdict) const {
    const bool has_request = !record_.request.empty();
    const bool is_wanted = settings_.record == Recording::kAll ||
                           (settings_.record == Recording::kRequests && has_request);
    if (!is_wanted || !verdict.is_bound()) return Done{};
    return leave_note(record_.job, details_,
                      fmt::format("{} {} CPUs {} run {}", record_.node_name,
                                  has_request ? record_.request : "implicit", verdict.grant->cpus,
                                  record_.restarts + 1));
  }

  // What the job has of this node: CPUs that Slurm chose or counted, and tasks.
  Result<> gather_share() {
    // A request that is wrong is so whether or not the agent answers.
    BINDD_TRY(read_users_request(record_.request));
    BINDD_ASSIGN(cpus_per_node_,
                 parse_cpus_per_host(record_.cpus_per_node).context("SLURM_JOB_CPUS_PER_NODE"));
    if (std::cmp_greater_equal(record_.node, cpus_per_node_.size())) {
      return invalid("SLURM_JOB_CPUS_PER_NODE lacks this node");
    }
    BINDD_TRY(catch_up_on_suspensions(adapter_, settings_, record_.cores));
    if (!facts_.cpus && record_.slurm_sets_masks) {
      BINDD_ASSIGN(const HostDescription host, adapter_.call(TopologyCall{}));
      BINDD_ASSIGN(record_.slurms_cpus, cpus_of_cores(record_.cores, host));
      facts_.cpus = record_.slurms_cpus;
    }
    if (!facts_.cpus) {
      facts_.counted = record_.cores.size();
      // If Slurm's CPUs and cores are as many, slurm.conf may be passing threads off as cores.
      if (cpus_per_node_.at(record_.node) > record_.cores.size())
        facts_.counted_unit = CpuUnit::kCore;
    }
    if (!record_.request.empty()) {
      BINDD_ASSIGN(facts_.slots, count_slots());
    } else if (facts_.cpus) {
      facts_.instance = Instance::kEnv;  // Slurm's masks stay
    }
    return Done{};
  }

  Result<int> count_slots() {
    const std::vector<int> room =
        room_for_tasks(cpus_per_node_, details_.cpus_per_task, details_.tasks_per_node);
    if (details_.tasks_per_node && record_.tasks == 0) return *details_.tasks_per_node;
    // Slurm offers such a job a task for every CPU.
    if (details_.exclusive && !details_.has_task_count)
      return most_that_fit(1, room.at(record_.node));
    const TaskCount count = tasks_on_host(record_.tasks, room, record_.node);
    // A step may deal its tasks out in another way. Slurm's own choice has room for that anyway.
    return facts_.cpus ? count.usual : most_that_fit(count.usual, count.most);
  }

  // The most slots that the job could have now, and `least` even if it could not have those.
  Result<int> most_that_fit(int least, int most) {
    if (least == most) return least;
    BINDD_ASSIGN(const HostDescription host, adapter_.call(TopologyCall{}));
    const std::vector<CpuSet> cores = cores_of(host);
    const auto is_within_count = [&](const CpuSet& cpus) {
      const auto touches = [&](const CpuSet& core) { return core.intersects(cpus); };
      const bool by_core =
          facts_.counted_unit.value_or(settings_.config.scheduler_cpu) == CpuUnit::kCore;
      return (by_core ? std::ranges::count_if(cores, touches) : cpus.size()) <= *facts_.counted;
    };
    JobFacts trial = facts_;
    trial.allowed = facts_.cpus;
    while (least < most) {
      const int slots = (least + most + 1) / 2;
      trial.slots = slots;
      const Result<Placement> placed = adapter_.place(trial);
      if (!placed && !placed.error().is_refusal()) return placed.error();
      if (placed && (facts_.cpus || is_within_count(placed->cpus))) {
        least = slots;
      } else {
        most = slots - 1;
      }
    }
    return least;
  }

  std::optional<TaskFacts> cgroup_to_confine() const {
    if (facts_.cpus || record_.cgroup.empty()) return std::nullopt;
    return TaskFacts{
        .pid = record_.daemon, .method = TaskFacts::Method::kInPlace, .cgroup = record_.cgroup};
  }

  Result<> carry_out(const Verdict& verdict, const std::string& message) const {
    slurm_info("bindd: job %u: %s", record_.job, message.c_str());
    const uint32_t whole_job = details_.het_leader != 0 ? details_.het_leader : record_.job;
    if (verdict.action == Action::kRun) {
      const bool only_unrecorded =
          facts_.cpus && verdict.error && verdict.error->kind == ErrorKind::kUnreachable;
      if (only_unrecorded) return Done{};
      log_failure(record_.show_as_unbound(settings_));
    }
    log_failure(leave_note(record_.job, details_, message));
    switch (verdict.action) {
      case Action::kRun:
        return Done{};
      case Action::kRequeue:
      case Action::kHold:
        return requeue(whole_job, verdict.action == Action::kHold);
      case Action::kFail:
        break;
    }
    // The tasks here will print the reason and fail. Where that is not the job's end, this is.
    const bool has_script_here = details_.is_batch && record_.node == 0 && whole_job == record_.job;
    const bool is_only_node = cpus_per_node_.size() <= 1 && details_.het_leader == 0;
    return has_script_here || is_only_node ? Done{} : fail_job(whole_job, message);
  }

  const Settings& settings_;
  JobRecord record_;
  Adapter adapter_;
  JobDetails details_;
  std::vector<int> cpus_per_node_;
  JobFacts facts_;
};

}  // namespace

Result<> enter_prolog(spank_t spank, const Settings& settings) {
  JobRecord record = unfinished_record(spank, settings);
  record.has_prolog = true;
  record.node_name = environment("SLURMD_NODENAME");
  record.request = environment(fmt::format("SPANK_{}", kJobRequestVariable).c_str());
  record.cpus_per_node = environment("SLURM_JOB_CPUS_PER_NODE");
  record.gpus = gpu_devices(environment("SLURM_JOB_GPUS"));
  record.reservation = environment("SLURM_JOB_RESERVATION");
  record.tasks = prolog_number("SLURM_JOB_NTASKS");
  record.restarts = prolog_number("SLURM_JOB_RESTART_COUNT");
  if (record.daemon == 0) return record.save(settings);
  prepare_calls();
  return JobStart(settings, std::move(record)).run();
}

Result<> enter_extern_step(spank_t spank, const Settings& settings, pid_t daemon) {
  JobRecord record = unfinished_record(spank, settings);
  const StepCgroups cgroups = StepCgroups::of_this_process();
  record.daemon = daemon;
  record.owner = item<uid_t>(spank, S_JOB_UID);
  record.node = static_cast<int>(item<uint32_t>(spank, S_JOB_NODEID));
  record.cores = counted_cores(spank, S_JOB_ALLOC_CORES);
  record.cgroup = cgroups.job;
  record.slurm_sets_masks = has_task_affinity();
  record.slurms_cpus = cgroups.job_cpus();
  return record.has_prolog ? JobStart(settings, std::move(record)).run() : record.save(settings);
}

Result<> enter_epilog(spank_t spank, const Settings& settings) {
  const auto job = item<uint32_t>(spank, S_JOB_ID);
  JobRecord::remove(settings, job);
  // Slurm now counts the cores as free, so what outlived a killed step daemon may not keep them.
  return settings.adapter().end(std::to_string(job), /*force=*/true);
}

Result<> stand_in_for_prolog(spank_t spank, const Settings& settings) {
  const auto job = item<uint32_t>(spank, S_JOB_ID);
  const auto awaits_prolog = [](const Result<JobRecord>& record) {
    return record && !record->has_prolog && !record->decided;
  };
  if (!awaits_prolog(JobRecord::load(settings, job))) return Done{};
  // Several steps may be the first.
  BINDD_ASSIGN(const UniqueFd lock, open_to_read(settings.state_dir));
  if (flock(lock.get(), LOCK_EX) != 0)
    return errno_error(ErrorKind::kUnreachable, settings.state_dir);
  Result<JobRecord> record = JobRecord::load(settings, job);
  if (!awaits_prolog(record)) return Done{};
  // The user can change these, and gains no CPU by it: the count is the extern step's.
  record->request = step_variable(spank, kJobRequestCopy);
  record->cpus_per_node = step_variable(spank, "SLURM_JOB_CPUS_PER_NODE");
  record->gpus = gpu_devices(step_variable(spank, "SLURM_JOB_GPUS"));
  return JobStart(settings, *std::move(record)).run();
}

Result<> stand_in_for_epilog(spank_t spank, const Settings& settings) {
  // Just now Slurm ends X11 forwarding in another thread, for which the whole daemon becomes the
  // job's user for a moment. So this goes on until the record is seen to be gone, or another's.
  Result<> ended = Done{};
  Backoff backoff(steady_now() + kLongestAsUser);
  do {
    const Result<JobRecord> record = JobRecord::load(settings, item<uint32_t>(spank, S_JOB_ID));
    if (!record && record.error().kind == ErrorKind::kDenied) continue;
    if (!record || record->has_prolog || record->daemon != getpid()) break;
    ended = enter_epilog(spank, settings);
  } while (backoff.pause());
  return ended;
}

}  // namespace bindd::slurm
