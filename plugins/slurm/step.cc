#include "plugins/slurm/step.h"

#include <slurm/slurm.h>
#include <unistd.h>

#include <algorithm>

#include "agent/base/file.h"
#include "agent/base/text.h"
#include "agent/client/gpu_environment.h"
#include "agent/client/job_environment.h"
#include "agent/client/memory_policy.h"
#include "agent/client/task_share.h"
#include "agent/enforce/affinity.h"
#include "plugins/slurm/slurmctld_calls.h"
#include "plugins/slurm/translate.h"

namespace bindd::slurm {
namespace {

using Bind = LayoutOptions::Bind;

// A task's standard error is the job's output by now.
void tell_user(std::string_view message) {
  write_all(STDERR_FILENO, fmt::format("bindd: {}\n", message));
}

int local_tasks(spank_t spank) {
  return std::max(1, static_cast<int>(item<uint32_t>(spank, S_JOB_LOCAL_TASK_COUNT)));
}

void set_variables(spank_t spank, const Verdict& verdict) {
  for (const std::string& name : verdict.unset) spank_unsetenv(spank, name.c_str());
  for (const auto& [name, value] : verdict.set) {
    spank_setenv(spank, name.c_str(), value.c_str(), /*overwrite=*/1);
  }
}

std::optional<std::string> variable_if_any(spank_t spank, const char* name) {
  std::string value = step_variable(spank, name);
  return value.empty() ? std::nullopt : std::optional(std::move(value));
}

GpuSurroundings surroundings_of_task(spank_t spank) {
  return {[spank](const char* name) { return variable_if_any(spank, name); }, ""};
}

// Slurm's own variable stands, unless the agent chose the GPUs or dealt them to the slots.
void set_gpu_variables(spank_t spank, const Grant& grant, std::optional<int> slot) {
  PartialRequest request;
  const bool has_dealt = slot && request.set("binding", grant.binding) && request->gpus != 0;
  if (!grant.given_gpus.empty() && !has_dealt) return;
  GpuVariables gpus = gpu_variables(grant, slot, surroundings_of_task(spank));
  set_variables(spank, {.unset = std::move(gpus.unset), .set = std::move(gpus.set)});
}

// Of a set that Slurm chose, the request may select only a part.
CpuSet selected_cpus(const Grant& grant) {
  CpuSet selected;
  for (const CpuSet& slot : grant.slots) selected |= slot;
  return selected.empty() ? grant.cpus : selected;
}

}  // namespace

void Step::start(spank_t spank) {
  Result<> bound = read_job(spank);
  Adapter adapter = settings_.adapter(source());
  if (bound) bound = bind(spank, adapter);
  if (!bound) take(adapter.give_up(facts_, bound.error()));
}

Result<> Step::read_job(spank_t spank) {
  const auto job = item<uint32_t>(spank, S_JOB_ID);
  const auto step = item<uint32_t>(spank, S_JOB_STEPID);
  is_script_ = step == SLURM_BATCH_SCRIPT || step == SLURM_INTERACTIVE_STEP;
  cgroups_ = StepCgroups::of_this_process();
  const Result<JobRecord> record = JobRecord::load(settings_, job);
  if (record) record_ = *record;
  order_ = StepOrder::take(spank, cgroups_.het_group.value_or(record_.het_group));
  if (is_script_) order_ = {};
  facts_ = {.id = fmt::format("{}.{}", job, step),
            .owner = item<uid_t>(spank, S_JOB_UID),
            .request = order_.request,
            .slots = local_tasks(spank),
            .may_requeue = false,
            .anchor_pid = getpid(),
            .parent = record_.is_bound ? record_.id() : "",
            .parent_request = record_.request};
  if (record_.decided) return Done{};
  // The submitter's copy shows whether the job asked.
  facts_.parent_request = step_variable(spank, kJobRequestCopy);
  return Error{ErrorKind::kUnreachable,
               record_.has_prolog
                   ? "the job has no extern step; slurm.conf needs PrologFlags=Contain"
               : record ? "Slurm ran no prolog for this job"
                        : record.error().message};
}

void Step::read_layout_options(spank_t spank) {
  options_ = LayoutOptions::parse(step_variable(spank, "SLURM_CPU_BIND"),
                                  step_variable(spank, "SLURM_THREADS_PER_CORE"),
                                  step_variable(spank, "SLURM_DISTRIBUTION"));
  // A request says how large a task's share is, unless the user has said so to Slurm too.
  if (has_request() && !order_.has_cpu_bind) options_.bind = Bind::kUnset;
  options_.cpus_per_task =
      std::max(1, static_cast<int>(item<uint32_t>(spank, S_STEP_CPUS_PER_TASK)));
}

Result<> Step::bind(spank_t spank, Adapter& adapter) {
  refusal_ = record_.refusal;
  if (!refusal_.empty()) return Done{};
  if (!is_script_) read_layout_options(spank);
  const bool slurm_pins =
      record_.slurm_chose && (!has_request() || order_.overlaps || options_.bind != Bind::kUnset);
  const bool joins =
      is_script_ || order_.overlaps || options_.names_its_cpus() || (slurm_pins && has_request());
  if (!record_.is_bound && (joins || !has_request())) {
    if (!record_.unbound.empty()) notes_.push_back(record_.unbound);
    return Done{};
  }

  BINDD_ASSIGN(const HostDescription host, adapter.call(TopologyCall{}));
  // On cgroup v1 this may be the first sign that Slurm has resumed the job.
  if (cgroups_.job.empty() && !facts_.parent.empty()) adapter.resume(facts_.parent);
  if (joins) {
    BINDD_ASSIGN(grant_, adapter.call(JobStatusCall{.job = {record_.id(), std::string(kSource)},
                                                    .detail = true}));
    if (is_script_) grant_->cpus = selected_cpus(*grant_);
  } else {
    count_share(spank, host);
    take(adapter.start(facts_));
    if (!refusal_.empty() && record_.slurm_chose &&
        options_.cpus_per_task < record_.cpus_per_task) {
      refusal_ += fmt::format("; the job has {0} CPUs for each task, so try srun -c{0}",
                              record_.cpus_per_task);
    }
  }
  if (!grant_) return Done{};

  if (has_request()) {
    notes_.push_back(on_this_node(
        fmt::format("{} has CPUs {}, {}, for {}", grant_->job, grant_->cpus, grant_->topology,
                    has_own_binding_ ? grant_->binding : record_.request)));
  }
  if (slurm_pins) {
    // The agent has it as `env`, so as to leave the masks alone. To the job it is bound.
    if (!has_request()) grant_->instance = Instance::kSet;
    return Done{};
  }
  const auto slots = has_own_binding_ ? std::span(grant_->slots) : std::span<CpuSet>();
  TaskLayout layout = lay_out_tasks(options_, host, grant_->cpus, slots, local_tasks(spank));
  places_ = std::move(layout.tasks);
  for (const std::string& note : layout.notes) notes_.push_back(on_this_node(note));
  for (const TaskPlace& place : places_) {
    if (!place.slot || slots_.contains(*place.slot)) continue;
    const JobStatusCall call{.job = {grant_->job, std::string(source())}, .slot = place.slot};
    BINDD_ASSIGN(Grant own, adapter.call(call));
    slots_.emplace(*place.slot, std::move(own));
  }
  if (slots_.size() > 1 && slots_.begin()->second.given_gpus.size() > 1) {
    BINDD_ASSIGN(claims_, PlaceClaims::make(places_.size()));
  }
  return Done{};
}

// Completes the facts of a step that is to have a binding of its own.
void Step::count_share(spank_t spank, const HostDescription& host) {
  const CpuSet cores = counted_cores(spank, S_STEP_ALLOC_CORES);
  if (record_.slurm_chose) {
    const CpuSet cpus = cpus_of_step(cores, record_.cores, record_.slurms_cpus, host);
    if (!cpus.empty()) (has_request() ? facts_.allowed : facts_.cpus) = cpus;
  }
  facts_.gpus = gpu_devices(step_variable(spank, "SLURM_STEP_GPUS"));
  if (has_request()) {
    if (facts_.parent.empty()) facts_.counted = cores.size();
    facts_.may_share = order_.has_cpu_bind && options_.bind != Bind::kUnset;
    // The srun before this one returns a moment before its step lets go of its slots.
    facts_.waits = true;
  } else if (facts_.cpus) {
    facts_.slots.reset();
    facts_.instance = Instance::kEnv;
  } else {
    const int tasks = local_tasks(spank);
    const bool by_core = options_.wants_whole_cores() && cores.size() >= tasks;
    const TaskShare share = share_of_task(
        tasks, cores.size(), by_core ? cores.size() : item<uint16_t>(spank, S_JOB_NCPUS));
    facts_.counted = tasks * share.each;
    facts_.counted_unit = share.unit;
    if (options_.cyclic) facts_.strategy = Strategy::kSpread;
  }
}

void Step::take(const Verdict& verdict) {
  grant_ = verdict.is_bound() ? verdict.grant : std::nullopt;
  has_own_binding_ = verdict.grant && verdict.grant->job == facts_.id;
  if (verdict.message.empty()) return;
  // Not as an error, which Slurm would copy to the output of every task.
  slurm_info("bindd: step %s: %s", facts_.id.c_str(), verdict.message.c_str());
  if (verdict.action != Action::kRun) {
    refusal_ = on_this_node(verdict.message);
  } else if (!record_.is_bound) {
    notes_.push_back(on_this_node(verdict.message));
  } else if (has_request() || !record_.slurm_chose) {
    notes_.push_back(on_this_node(verdict.reason + "; the tasks are not pinned"));
  }
}

const TaskPlace* Step::place_of_task(spank_t spank) const {
  return places_.empty() ? nullptr : &places_.at(item<int>(spank, S_TASK_ID));
}

// The agent has the task in its usual place, and must hear of any other.
const TaskPlace& Step::claim_place(spank_t spank, std::span<const DeviceInfo> gpus) const {
  const size_t usual = item<int>(spank, S_TASK_ID);
  const TaskPlace& place = places_.at(claims_->take(places_, usual, gpus, slots_.begin()->second));
  if (place.slot != places_.at(usual).slot)
    log_failure(attach(getpid(), &place, TaskFacts::Method::kMaskOnly));
  return place;
}

Result<> Step::attach(pid_t task, const TaskPlace* place, TaskFacts::Method method) const {
  const Verdict verdict = settings_.adapter(source()).task(
      {.id = grant_->job},
      {.pid = task, .slot = place == nullptr ? std::nullopt : place->slot, .method = method});
  if (verdict.error) return *verdict.error;
  return Done{};
}

Result<> Step::watch_task(spank_t spank) {
  const TaskPlace* place = place_of_task(spank);
  // Watching a task sets its mask, unless the binding is only recorded.
  if (!grant_ || agent_lost_ || (place == nullptr && !record_.request.empty())) return Done{};
  const bool is_unified = !cgroups_.job.empty();
  // A cgroup that is confined in place already shows the agent the job's processes.
  if (!has_own_binding_ && is_unified && !record_.slurm_chose) return Done{};
  const auto method =
      is_unified || record_.slurm_chose ? TaskFacts::Method::kMaskOnly : TaskFacts::Method::kMove;
  Result<> attached = attach(item<pid_t>(spank, S_TASK_PID), place, method);
  // A step of many tasks waits out one deadline, not one for each.
  agent_lost_ = !attached && attached.error().kind == ErrorKind::kUnreachable;
  return attached;
}

Result<> Step::enter_task(spank_t spank) const {
  if (!refusal_.empty()) return invalid(refusal_);
  if (item<int>(spank, S_TASK_ID) == 0) std::ranges::for_each(notes_, tell_user);
  // The parts of a heterogeneous job have one script, and sizes of their own.
  if (is_script_ && has_request() && record_.slurm_chose && record_.het_leader == 0) {
    pass_size_to_steps(spank, record_.cpus_per_task);
  }
  if (!grant_) {
    set_variables(spank, unbound_verdict());
    settings_.adapter().keep_off_reserved_cpus(0);
    return Done{};
  }
  const std::vector<DeviceInfo> gpus =
      own_gpus(slots_.empty() ? *grant_ : slots_.begin()->second, surroundings_of_task(spank));
  const TaskPlace* place = claims_ ? &claim_place(spank, gpus) : place_of_task(spank);
  const std::optional<int> slot = place == nullptr ? std::nullopt : place->slot;
  Grant own = slot && slots_.contains(*slot) ? slots_.at(*slot) : *grant_;
  if (!gpus.empty() && own.devices) {
    std::erase_if(*own.devices, [](const DeviceInfo& device) { return device.kind == "gpu"; });
    own.devices->insert(own.devices->begin(), gpus.begin(), gpus.end());
  }
  set_variables(spank, {.unset = {kOccasionalVariables.begin(), kOccasionalVariables.end()},
                        .set = job_environment(own, slot)});
  if (gpus.empty()) set_gpu_variables(spank, own, slot);
  if (place == nullptr || grant_->instance != Instance::kSet) return Done{};
  Result<> bound = bind_thread(0, place->cpus);
  if (bound && own.memory_nodes)
    bound = set_own_memory_policy(own.memory_policy, *own.memory_nodes);
  if (!bound && has_request()) return bound;
  if (!bound) {
    tell_user(on_this_node(bound.error().message));
  } else if (options_.verbose) {
    tell_user(on_this_node(
        fmt::format("task {} has CPUs {}", item<uint32_t>(spank, S_TASK_GLOBAL_ID), place->cpus)));
  }
  return Done{};
}

Result<> Step::end(spank_t spank) const {
  const bool runs_elsewhere =
      item<uint32_t>(spank, S_JOB_NNODES) > 1 || record_.het_leader != 0 || cgroups_.het_group;
  // The tasks here have said why they failed. The others would wait for them for ever.
  if (!refusal_.empty() && !is_script_ && runs_elsewhere) {
    return kill_step(record_.het_leader != 0 ? record_.het_leader : item<uint32_t>(spank, S_JOB_ID),
                     item<uint32_t>(spank, S_JOB_STEPID));
  }
  return has_own_binding_ ? settings_.adapter(source()).end(facts_.id) : Done{};
}

}  // namespace bindd::slurm
