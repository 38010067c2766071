// The policy that every scheduler's adapter shares. A job's facts go in, and out comes what the
// scheduler is to do with it. Nothing here fails: an agent that is down is one more case.
//
//   Adapter adapter("slurm", config, socket);
//   const Verdict verdict = adapter.start({.id = "42", .request = "bunit=X", .counted = 8});
//   if (!verdict.message.empty()) tell_user(verdict.message);
//   if (verdict.action == Action::kRequeue) requeue();
//
// Scripts reach it through `bindctl hook`.
#pragma once

#include <sys/types.h>

#include <array>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "agent/api/messages.h"
#include "agent/client/agent.h"
#include "agent/client/job_environment.h"
#include "agent/config/config.h"

namespace bindd {

enum class Action { kRun, kRequeue, kHold, kFail };
constexpr auto names_of(Action) {
  return std::to_array<std::string_view>({"run", "requeue", "hold", "fail"});
}

// What a scheduler knows of a job's share of this host, or of one step of a job.
struct JobFacts {
  std::string id;
  std::optional<uid_t> owner;
  // The one-word form as the user typed it; empty if the job asked for nothing.
  std::string request;
  // Its tasks here. A job's request may give another number; a step's may not.
  std::optional<int> slots;
  // The CPUs that the scheduler counted, by default in the site's scheduler_cpu. It may be 0.
  std::optional<int> counted;
  std::optional<CpuUnit> counted_unit;
  // CPUs that are chosen already, and are only recorded: by the scheduler, which may give them to
  // other jobs too, or with `user_chose` by the job's user, who is refused any that are held.
  std::optional<CpuSet> cpus;
  bool user_chose = false;
  // Where the scheduler says whether its choice is enforced or left to the job.
  std::optional<Instance> instance;
  // Where the scheduler's own options name one, and the request does not.
  std::optional<Strategy> strategy;
  std::optional<Milliseconds> walltime;
  std::string gpus;
  std::string reservation;

  // How often the job has been sent back. A later start replaces an earlier one's binding.
  int requeues = 0;
  // False for an interactive job, a step, and any task of a job that is running already.
  bool may_requeue = true;

  // The binding ends when this process or cgroup is gone, or with its last task.
  std::optional<pid_t> anchor_pid;
  std::string anchor_cgroup;
  bool ends_with_tasks = false;

  // For a step: its job's id, and the CPUs that the scheduler chose for the step. A step that gets
  // no CPUs of its own and may still run shares its job's.
  std::string parent;
  // The step inherits its job's request, and its own overrides single fields.
  std::string parent_request;
  std::optional<CpuSet> allowed;
  // A busy step queues for adapters.timeout.
  bool waits = false;
  // Not even a step with a request is refused.
  bool may_share = false;
};

// A process to bind.
struct TaskFacts {
  enum class Method {
    kMove,      // into the binding's own cgroup, if there is one
    kInPlace,   // confine the scheduler's cgroup that it is in, or that one's ancestor `cgroup`
    kMaskOnly,  // touch no cgroup
  };

  pid_t pid = 0;
  std::optional<int> slot;
  Method method = Method::kMove;
  std::string cgroup;
};

struct Verdict {
  Action action = Action::kRun;
  // What went wrong, if anything did.
  std::optional<Error> error;
  // Why the job is not bound, as in "busy: 2 cores needed, 1 found"; empty if it is.
  std::string reason;
  // What its user must be told: the reason and what comes of it. Empty if the job is bound, or if
  // the site or the user chose that it is not.
  std::string message;
  // The binding that the job is to run in: for a step that shares, its job's. It may hold no CPUs.
  std::optional<Grant> grant;
  // Unset the one, then set the other.
  std::vector<std::string> unset;
  Variables set;

  bool is_bound() const { return action == Action::kRun && reason.empty(); }
};

// A job that the scheduler still has on this host.
struct LiveJob {
  std::string id;
  // Nothing where the scheduler does not say.
  std::optional<bool> suspended;
};

struct SyncReport : Reconciled {
  std::vector<std::string> suspended;
  std::vector<std::string> resumed;
  // Why a job could not be suspended or resumed. The next sync tries again.
  std::vector<std::string> problems;

  static void fields(auto& self, auto&& field) {
    Reconciled::fields(self, field);
    field(always("suspended"), self.suspended);
    field(always("resumed"), self.resumed);
    field(always("problems"), self.problems);
  }
};

class Adapter {
 public:
  // `source` names the scheduler. No call to the agent takes longer than adapters.timeout.
  Adapter(std::string source, Config config, std::string socket);

  // Holds CPUs for a job or a step, and binds `first` to them if it is given. If the job is
  // not to run in it, a binding that this call made is released, and no other.
  Verdict start(const JobFacts& job, const std::optional<TaskFacts>& first = std::nullopt);
  // Binds one more process. If the job has no binding yet, and has `counted` or `cpus`, it starts.
  Verdict task(const JobFacts& job, const TaskFacts& task);
  // With `force`, processes that outlived the job are moved off its CPUs.
  Result<> end(const std::string& id, bool force = false);

  // Lends a job's CPUs out. A job without a binding is no error.
  Result<> suspend(const std::string& id);
  // Takes them or others back. kHold: the agent has none or does not answer, so the job should stay
  // suspended.
  Verdict resume(const std::string& id);
  // For an adapter that may miss a resumption, and takes a `launch` (a start or a task) for one.
  // A job that finds no room does not run, even without a request.
  Verdict resuming(const JobFacts& job, const std::function<Verdict()>& launch);
  // Suspends and resumes those of `jobs` that have changed, and releases the bindings of all
  // others that are older than `grace`. `host` is the status that the list was read against.
  Result<SyncReport> sync(std::span<const LiveJob> jobs, const HostStatus& host,
                          std::optional<Milliseconds> grace = {});

  // The verdict on a failure that the adapter met itself. One to learn the facts is kUnreachable.
  Verdict give_up(const JobFacts& job, const Error& error,
                  const std::optional<TaskFacts>& task = std::nullopt);
  // Every verdict does this for a process that runs unbound, even while the agent is down. It
  // does nothing where the site is disabled or observes. Process 0 is the caller.
  void keep_off_reserved_cpus(pid_t pid) const;

  // What the job's request would get if it started now, whatever the scheduler counted.
  Result<Placement> place(const JobFacts& job);
  // Any other call. The first connects, and the agent judges the caller by who that was.
  template <typename Call>
  Result<typename Call::Answer> call(const Call& call) {
    has_called_ = true;
    if (!agent_) {
      BINDD_ASSIGN(agent_,
                   Agent::connect({.socket = socket_, .deadline = config_.adapters.timeout}));
    }
    Result<typename Call::Answer> answer = agent_->call(call);
    // A late answer must not pass for that of the next call.
    if (!answer && answer.error().kind == ErrorKind::kUnreachable) agent_.reset();
    return answer;
  }

 private:
  JobName named(const std::string& id) const { return {.id = id, .source = source_}; }
  Result<Grant> status_of(const std::string& id) { return call(JobStatusCall{.job = named(id)}); }
  Result<AcquireCall> acquire_call(const JobFacts& job) const;
  Result<Grant> attach(const std::string& id, const TaskFacts& task);
  Verdict admit(const JobFacts& job, std::optional<TaskFacts> first);
  void take_back(const std::string& id, GrantNumber made);
  void hold_gpus_alone(JobFacts job, const std::optional<TaskFacts>& task);
  Verdict judge(const JobFacts& job, const Error& error, bool must_stop = false) const;
  Verdict judge_exited(const JobFacts& job, const Error& error) const;
  bool stops(const JobFacts& job, const Error& error) const;
  Verdict conclude(const JobFacts& job, Verdict verdict, const std::optional<TaskFacts>& task);

  std::string source_;
  Config config_;
  std::string socket_;
  std::optional<Agent> agent_;
  bool has_called_ = false;
};

// Refuses the one field that a user may not have root pass to the agent.
Result<PartialRequest> read_users_request(std::string_view word);

// Runs a job that has no binding, and tells nobody.
Verdict unbound_verdict();

// "bamount=2,...,bunit=C SccCC CPUs 0-1", for the user of a job that is bound.
std::string summary_of(const Grant& grant);

}  // namespace bindd
