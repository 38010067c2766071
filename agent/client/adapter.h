// The policy that every scheduler's adapter shares. It takes a job's facts, and says what the
// scheduler should do with the job. Nothing here fails: even an agent that is down gets a verdict.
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
  // The number of tasks on this host. A job's request may override it, but a step's may not.
  std::optional<int> slots;
  // The CPUs that the scheduler counted, by default in the site's scheduler_cpu. It may be 0.
  std::optional<int> counted;
  std::optional<CpuUnit> counted_unit;
  // CPUs that are already chosen, and are only recorded. A scheduler may give its choice to other
  // jobs too. With `user_chose`, the job's user chose the CPUs, and is refused if any is held.
  std::optional<CpuSet> cpus;
  bool user_chose = false;
  // Set if the scheduler says whether its choice is enforced or left to the job.
  std::optional<Instance> instance;
  // Set if the scheduler's own options name a strategy. The request's own strategy wins.
  std::optional<Strategy> strategy;
  std::optional<Milliseconds> walltime;
  std::string gpus;
  std::string reservation;

  // How often the job has been requeued. A later start replaces the binding of an earlier start.
  int requeues = 0;
  // False for an interactive job, a step, and any task of a job that is running already.
  bool may_requeue = true;

  // The binding ends when this process or cgroup is gone, or with its last task.
  std::optional<pid_t> anchor_pid;
  std::string anchor_cgroup;
  bool ends_with_tasks = false;

  // For a step, the id of its job. A step that gets no CPUs of its own, and may still run, shares
  // the job's CPUs. `allowed` is the CPUs that the scheduler chose for the step.
  std::string parent;
  // The step inherits its job's request, and the step's own request overrides single fields.
  std::string parent_request;
  std::optional<CpuSet> allowed;
  // If true, a step that is refused as busy waits for up to adapters.timeout.
  bool waits = false;
  // If true, even a step with a request shares its job's CPUs rather than being refused.
  bool may_share = false;
};

// A process to bind.
struct TaskFacts {
  enum class Method {
    kMove,      // move the process into the binding's own cgroup, if there is one
    kInPlace,   // confine the scheduler's cgroup of the process, or its ancestor `cgroup`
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
  // Why the job is not bound, as in "busy: 2 cores needed, 1 found". Empty for a bound job.
  std::string reason;
  // What the job's user must be told: the reason and its consequence. Empty if the job is bound, or
  // if the site or the user chose to leave the job unbound.
  std::string message;
  // The binding that the job will run in, which may hold no CPUs. A step that shares has its job's.
  std::optional<Grant> grant;
  // Unset the variables in `unset` first, and then set those in `set`.
  std::vector<std::string> unset;
  Variables set;

  bool is_bound() const { return action == Action::kRun && reason.empty(); }
};

// A job that the scheduler still has on this host.
struct LiveJob {
  std::string id;
  // Empty if the scheduler does not say.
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

  // Holds CPUs for a job or a step, and binds `first` to them if it is given. If the job will not
  // run in the binding after all, the binding is released, provided that this call made it.
  Verdict start(const JobFacts& job, const std::optional<TaskFacts>& first = std::nullopt);
  // Binds one more process. A job that has no binding starts, given `counted` or `cpus`.
  Verdict task(const JobFacts& job, const TaskFacts& task);
  // With `force`, processes that outlived the job are moved off its CPUs.
  Result<> end(const std::string& id, bool force = false);

  // Lends a job's CPUs out. A job without a binding is no error.
  Result<> suspend(const std::string& id);
  // Gives a suspended job its old CPUs or others. The verdict is kHold if the agent has no room or
  // does not answer, and the job should then stay suspended.
  Verdict resume(const std::string& id);
  // For an adapter that may miss a resumption. Runs `launch`, a start or a task, and repeats it
  // after a resumption if the job was suspended. A job that finds no room never runs unbound.
  Verdict resuming(const JobFacts& job, const std::function<Verdict()>& launch);
  // Suspends or resumes each of `jobs` whose state has changed. Releases the bindings that are not
  // listed and are older than `grace`. `host` is the status that the list was compared with.
  Result<SyncReport> sync(std::span<const LiveJob> jobs, const HostStatus& host,
                          std::optional<Milliseconds> grace = {});

  // The verdict on the adapter's own failure. A failure to learn the job's facts is kUnreachable.
  Verdict give_up(const JobFacts& job, const Error& error,
                  const std::optional<TaskFacts>& task = std::nullopt);
  // Every verdict does this for a process that runs unbound, even while the agent is down. It
  // does nothing where the site is disabled or observes. Process 0 is the caller.
  void keep_off_reserved_cpus(pid_t pid) const;

  // What the job's request would get if it started now, whatever the scheduler counted.
  Result<Placement> place(const JobFacts& job);
  // Makes any other call. The first call connects, and its user counts for all later calls.
  template <typename Call>
  Result<typename Call::Answer> call(const Call& call) {
    has_called_ = true;
    if (!agent_) {
      BINDD_ASSIGN(agent_,
                   Agent::connect({.socket = socket_, .deadline = config_.adapters.timeout}));
    }
    Result<typename Call::Answer> answer = agent_->call(call);
    // A late answer must not be mistaken for the answer to the next call.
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

// Parses a user's request, and refuses `parent`, which root must not pass on for a user.
Result<PartialRequest> read_users_request(std::string_view word);

// The verdict that runs a job without a binding, and without a message.
Verdict unbound_verdict();

// "bamount=2,...,bunit=C SccCC CPUs 0-1", for the user of a job that is bound.
std::string summary_of(const Grant& grant);

}  // namespace bindd
