#include "agent/client/adapter.h"

#include <unistd.h>

#include <algorithm>
#include <tuple>
#include <utility>

#include "agent/base/text.h"
#include "agent/client/gpu_environment.h"
#include "agent/client/reserved_cpus.h"

namespace bindd {
namespace {

bool has_request(const JobFacts& job) {
  return !trim(job.request).empty() || !trim(job.parent_request).empty();
}

bool is_step(const JobFacts& job) { return !job.parent.empty(); }

// Whether the job is unbound against the wish of its user or of the site.
bool should_be_bound(const JobFacts& job, const Config& config) {
  return binds_jobs(config) && (has_request(job) || config.implicit);
}

// A window says where on the host a job lies. Inside CPUs that are chosen it would match nothing.
void erase_window(PartialRequest& request) {
  request.erase(RequestKey::kStart);
  request.erase(RequestKey::kStop);
}

// The user's request, completed by what the scheduler knows.
Result<PartialRequest> request_of(const JobFacts& job) {
  BINDD_ASSIGN(PartialRequest request, read_users_request(job.request));
  if (job.cpus) erase_window(request);
  if (is_step(job) || !job.parent_request.empty()) {
    BINDD_ASSIGN(PartialRequest inherited, read_users_request(job.parent_request));
    // A step that makes its own allocation has given its options to the job.
    if (request == inherited) request = {};
    erase_window(inherited);
    inherited.erase(RequestKey::kWalltime);
    request.fill_gaps_from(inherited);
    request.erase(RequestKey::kSlots);
  }
  if (is_step(job)) request.give(RequestKey::kParent).parent = job.parent;
  if (job.slots && !request.has(RequestKey::kSlots)) {
    request.give(RequestKey::kSlots).slots = *job.slots;
  }
  if (job.strategy && !request.has(RequestKey::kStrategy)) {
    request.give(RequestKey::kStrategy).strategy = *job.strategy;
  }
  if (job.walltime) request.give(RequestKey::kWalltime).walltime = job.walltime;
  if (job.instance) request.give(RequestKey::kInstance).instance = *job.instance;
  if (job.allowed) {
    const CpuSet allowed = request->allowed.value_or(*job.allowed) & *job.allowed;
    if (allowed.empty()) return Error{ErrorKind::kNever, "-allowed has none of the step's CPUs"};
    request.give(RequestKey::kAllowed).allowed = allowed;
  }
  return request;
}

std::string reason_for(const Error& error) { return printable(Failure::of(error).text()); }

std::string message_for(const JobFacts& job, const Verdict& verdict) {
  constexpr std::array kFates = {"the job runs unbound", "the job is requeued",
                                 "the job is not requeued again", "the job cannot start"};
  const bool keeps_cpus = verdict.action == Action::kRun && job.cpus;
  return fmt::format("{}; {}", verdict.reason,
                     keeps_cpus ? "the job runs on the CPUs that were chosen for it"
                                : kFates.at(static_cast<size_t>(verdict.action)));
}

// The agent let the job run unbound, and not by the site's choice.
bool was_turned_away(const JobFacts& job, const Grant& grant, const Config& config) {
  constexpr std::array kNoRoom = {UnboundCause::kParentUnbound, UnboundCause::kImplicitRefused,
                                  UnboundCause::kImplicitDoesNotFit};
  return should_be_bound(job, config) && std::ranges::count(kNoRoom, grant.unbound_cause) > 0;
}

Verdict run_in(Grant grant, std::optional<int> slot, const JobFacts& job, const Config& config) {
  Verdict verdict{.unset = {kOccasionalVariables.begin(), kOccasionalVariables.end()},
                  .set = job_environment(grant, slot)};
  // Where the scheduler gave the GPUs, it has set their variable, in numbers of its own.
  if (grant.given_gpus.empty()) {
    const GpuVariables gpus = gpu_variables(grant, slot, {.root = ""});
    verdict.unset.insert(verdict.unset.end(), gpus.unset.begin(), gpus.unset.end());
    verdict.set.insert(verdict.set.end(), gpus.set.begin(), gpus.set.end());
  }
  if (!grant.is_bound()) {
    verdict.reason = grant.unbound.empty() ? "no CPUs were asked for" : printable(grant.unbound);
  }
  if (was_turned_away(job, grant, config)) verdict.message = message_for(job, verdict);
  verdict.grant = std::move(grant);
  return verdict;
}

bool is_suspended(const Grant& grant) { return grant.state == GrantState::kSuspended; }

bool is_not_found(const Result<Grant>& grant) {
  return !grant && grant.error().kind == ErrorKind::kNotFound;
}

}  // namespace

Result<PartialRequest> read_users_request(std::string_view word) {
  PartialRequest request;
  BINDD_TRY(request.set("binding", word));
  if (request.has(RequestKey::kParent)) {
    return invalid("-parent: the scheduler decides a job's parent; leave this option out");
  }
  if (request.has(RequestKey::kMem)) return invalid("-mem: ask the scheduler for memory");
  BINDD_TRY(request.checked());
  return request;
}

Verdict unbound_verdict() {
  Verdict verdict{.reason = "the job has no binding",
                  .unset = {kOccasionalVariables.begin(), kOccasionalVariables.end()}};
  for (auto& [name, value] : job_environment(Grant(), std::nullopt)) {
    if (value.empty()) {
      verdict.unset.push_back(std::move(name));
    } else {
      verdict.set.emplace_back(std::move(name), std::move(value));
    }
  }
  return verdict;
}

std::string summary_of(const Grant& grant) {
  return printable(
      fmt::format("{} {} CPUs {}", grant.binding, grant.topology, grant.cpus.to_string()));
}

Adapter::Adapter(std::string source, Config config, std::string socket)
    : source_(std::move(source)), config_(std::move(config)), socket_(std::move(socket)) {}

Result<Placement> Adapter::place(const JobFacts& job) {
  PlaceCall place{.gpus = job.gpus, .source = source_};
  BINDD_ASSIGN(place.request, request_of(job));
  BINDD_ASSIGN(Placement placement, call(place));
  return placement;
}

Result<AcquireCall> Adapter::acquire_call(const JobFacts& job) const {
  AcquireCall acquire{.job = job.id,
                      .source = source_,
                      .uid = job.owner,
                      .attempt = job.requeues,
                      .pid = job.anchor_pid,
                      .cgroup = job.anchor_cgroup,
                      .run = job.ends_with_tasks};
  BINDD_ASSIGN(PartialRequest request, request_of(job));
  acquire.gpus = job.gpus;
  if (job.counted == 0) {  // it has only memory or devices on this host
    acquire.request.give(RequestKey::kAmount).amount = 0;
    return acquire;
  }
  acquire.request = std::move(request);
  acquire.implicit = !has_request(job);
  acquire.counted = job.counted;
  acquire.counted_unit = job.counted_unit;
  acquire.cpus = job.cpus;
  acquire.overlap = job.cpus && !job.user_chose;
  acquire.reservation = job.reservation;
  acquire.wait = job.waits;
  if (job.waits) acquire.timeout = config_.adapters.timeout;
  return acquire;
}

// The grant has the task's nearest devices.
Result<Grant> Adapter::attach(const std::string& id, const TaskFacts& task) {
  using Method = TaskFacts::Method;
  BINDD_TRY(call(AttachCall{.job = named(id),
                            .pid = task.pid,
                            .slot = task.slot,
                            .in_place = task.method == Method::kInPlace,
                            .cgroup = task.cgroup,
                            .mask_only = task.method == Method::kMaskOnly}));
  return call(JobStatusCall{.job = named(id), .slot = task.slot, .detail = true});
}

Verdict Adapter::start(const JobFacts& job, const std::optional<TaskFacts>& first) {
  return conclude(job, admit(job, first), first);
}

Verdict Adapter::admit(const JobFacts& job, std::optional<TaskFacts> first) {
  const Result<AcquireCall> acquire = acquire_call(job);
  // Acquire answers a repeat as it answers the first call, so only this tells the two apart.
  const Result<Grant> earlier = acquire ? status_of(job.id) : acquire.error();
  Result<Grant> grant = acquire && agent_ ? call(*acquire) : earlier.error();
  const GrantNumber made = grant && (!earlier || earlier->grant != grant->grant) ? grant->grant : 0;
  const bool shares = is_step(job) && (grant ? !grant->is_bound()
                                             : grant.error().kind != ErrorKind::kUnreachable &&
                                                   (job.may_share || !has_request(job)));
  bool has_exited = false;
  if (shares) {
    if (first) first->slot.reset();
    grant = first ? attach(job.parent, *first) : status_of(job.parent);
  } else if (grant && was_turned_away(job, *grant, config_) &&
             config_.adapters.when_unbound == WhenUnbound::kRequeue) {
    grant = Error{ErrorKind::kBusy, grant->unbound};
  } else if (grant && first) {
    grant = attach(job.id, *first);
    has_exited = is_not_found(grant);
  }
  if (grant) return run_in(*std::move(grant), first ? first->slot : std::nullopt, job, config_);
  // No epilogue may follow, and a job that runs unbound must not hold CPUs too.
  if (made != 0 && agent_) take_back(job.id, made);
  return has_exited ? judge_exited(job, grant.error()) : judge(job, grant.error());
}

// Another task of the job may have joined the binding meanwhile.
void Adapter::take_back(const std::string& id, GrantNumber made) {
  const Result<Grant> grant = status_of(id);
  if (grant && grant->state != GrantState::kRunning)
    std::ignore = call(ReleaseCall{.job = named(id), .grant = made});
}

Verdict Adapter::task(const JobFacts& job, const TaskFacts& task) {
  Result<Grant> grant = attach(job.id, task);
  // The agent lacks either the job or the process. Another task may just have made the job.
  if (is_not_found(grant) && status_of(job.id)) {
    grant = attach(job.id, task);
    if (is_not_found(grant)) return judge_exited(job, grant.error());
  }
  if (grant) return conclude(job, run_in(*std::move(grant), task.slot, job, config_), task);
  // If the job has a binding, that binding holds its GPUs.
  if (!is_not_found(grant)) return conclude({}, judge(job, grant.error()), task);
  // The job began while the agent was down.
  if (agent_ && (job.counted || job.cpus)) return start(job, task);
  return give_up(job, {ErrorKind::kUnreachable, grant.error().message}, task);
}

Verdict Adapter::give_up(const JobFacts& job, const Error& error,
                         const std::optional<TaskFacts>& task) {
  return conclude(job, judge(job, error), task);
}

// A process that has exited says nothing of its job, so the job is not sent back for it.
Verdict Adapter::judge_exited(const JobFacts& job, const Error& error) const {
  Verdict verdict = judge(job, error);
  if (!binds_jobs(config_)) return verdict;
  verdict.action = Action::kFail;
  verdict.message = message_for(job, verdict);
  return verdict;
}

Verdict Adapter::conclude(const JobFacts& job, Verdict verdict,
                          const std::optional<TaskFacts>& task) {
  if (verdict.action != Action::kRun || verdict.is_bound()) return verdict;
  if (verdict.error && !job.gpus.empty() && !is_step(job)) hold_gpus_alone(job, task);
  if (task) keep_off_reserved_cpus(task->pid);
  return verdict;
}

// A job that runs in spite of an error still uses its GPUs. Its process is only watched.
void Adapter::hold_gpus_alone(JobFacts job, const std::optional<TaskFacts>& task) {
  if (has_called_ && !agent_) return;  // the job has waited for the agent once already
  job.request = job.parent_request = "";
  job.counted = 0;
  const Result<AcquireCall> acquire = acquire_call(job);
  if (acquire && call(*acquire) && task)
    std::ignore = attach(job.id, {.pid = task->pid, .method = TaskFacts::Method::kMaskOnly});
}

void Adapter::keep_off_reserved_cpus(pid_t pid) const {
  if (binds_jobs(config_)) keep_off_cores(pid, config_.reserved_cpus);
}

bool Adapter::stops(const JobFacts& job, const Error& error) const {
  if (!binds_jobs(config_)) return false;
  const AdapterConfig& site = config_.adapters;
  if (error.kind == ErrorKind::kUnreachable &&
      site.when_unreachable != WhenUnreachable::kByRequest) {
    return site.when_unreachable == WhenUnreachable::kFail;
  }
  if (has_request(job) || (job.user_chose && error.is_refusal())) return true;
  return config_.implicit && site.when_unbound == WhenUnbound::kRequeue;
}

Verdict Adapter::judge(const JobFacts& job, const Error& error, bool must_stop) const {
  Verdict verdict = unbound_verdict();
  verdict.error = error;
  verdict.reason = reason_for(error);
  if (must_stop || stops(job, error)) {
    // No other host would take such a request either.
    const bool is_wrong =
        has_request(job) && (error.kind == ErrorKind::kInvalid || error.kind == ErrorKind::kDenied);
    const bool has_tries_left = job.requeues < config_.adapters.max_requeues;
    verdict.action = has_tries_left ? Action::kRequeue : Action::kHold;
    if (is_wrong || !job.may_requeue || is_step(job)) verdict.action = Action::kFail;
  }
  if (verdict.action != Action::kRun || should_be_bound(job, config_)) {
    verdict.message = message_for(job, verdict);
  }
  return verdict;
}

Result<> Adapter::end(const std::string& id, bool force) {
  BINDD_TRY(call(ReleaseCall{.job = named(id), .force = force}));
  return Done{};
}

Result<> Adapter::suspend(const std::string& id) {
  const Result<Grant> grant = call(SuspendCall{{named(id)}});
  if (!grant && !is_not_found(grant)) return grant.error();
  return Done{};
}

Verdict Adapter::resume(const std::string& id) {
  Result<Grant> grant = call(ResumeCall{{named(id)}});
  if (grant) return run_in(*std::move(grant), std::nullopt, {.id = id}, config_);
  Verdict verdict{.error = grant.error(), .reason = reason_for(grant.error())};
  // Even an agent that is down has lent the CPUs out, and will grant them when it is back.
  if (binds_jobs(config_) && !is_not_found(grant)) {
    verdict.action = Action::kHold;
    verdict.message = verdict.reason + "; the job stays suspended";
  }
  return verdict;
}

Verdict Adapter::resuming(const JobFacts& job, const std::function<Verdict()>& launch) {
  Verdict verdict = launch();
  for (const std::string& id : {job.parent, job.id}) {
    const bool is_busy = verdict.error && verdict.error->kind == ErrorKind::kBusy;
    if (id.empty() || !(is_busy || (verdict.grant && is_suspended(*verdict.grant)))) continue;
    if (const Result<Grant> grant = status_of(id); !grant || !is_suspended(*grant)) continue;
    const Verdict resumed = resume(id);
    // A user's own call cannot tell whether there is room, so it is no ground to end a task.
    if (resumed.error && resumed.error->kind == ErrorKind::kDenied) break;
    if (resumed.action != Action::kRun) return judge(job, *resumed.error, /*must_stop=*/true);
    verdict = launch();
  }
  return verdict;
}

Result<SyncReport> Adapter::sync(std::span<const LiveJob> jobs, const HostStatus& host,
                                 std::optional<Milliseconds> grace) {
  ReconcileCall reconcile{.source = source_, .grace = grace};
  for (const LiveJob& job : jobs) reconcile.jobs.push_back(job.id);
  SyncReport report;
  BINDD_ASSIGN(static_cast<Reconciled&>(report), call(reconcile));

  // Suspensions come first, since they make room for the resumptions.
  for (const bool suspends : {true, false}) {
    for (const Grant& grant : host.jobs) {
      const bool is_ours = grant.source == source_ && grant.creator == geteuid() &&
                           grant.state != GrantState::kLingering;
      const auto job = std::ranges::find(jobs, grant.job, &LiveJob::id);
      if (!is_ours || job == jobs.end() || job->suspended != suspends) continue;
      if (is_suspended(grant) == suspends) continue;
      const JobCall name{named(grant.job)};
      const Result<Grant> changed = suspends ? call(SuspendCall{name}) : call(ResumeCall{name});
      if (changed) {
        (suspends ? report.suspended : report.resumed).push_back(grant.job);
      } else if (changed.error().kind == ErrorKind::kUnreachable) {
        return changed.error();
      } else {
        report.problems.push_back(reason_for(changed.error()));
      }
    }
  }
  return report;
}

}  // namespace bindd
